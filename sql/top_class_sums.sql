-- The sums behind the confusion matrix and the calibration of the top class.
--
-- judged_frames: one row a scored frame, with its cell (see frame_sums.sql; NULL without a label),
-- the number of its most probable class and that class's probability.
-- $bins: the count of equal bins over [0, 1].

WITH binned AS (
    SELECT cell, top_class, confidence, least(CAST(confidence * $bins AS BIGINT), $bins - 1) AS bin
    FROM judged_frames
    WHERE cell IS NOT NULL
)

SELECT cell, top_class, bin, count(*) AS frames, sum(confidence) AS confidence
FROM binned
GROUP BY cell, top_class, bin
