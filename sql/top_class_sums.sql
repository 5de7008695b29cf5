-- One row a cell, most probable class and bin of that class's probability: the sums behind the confusion matrix
-- and the calibration of the top class.

WITH binned AS (
    SELECT
        cell, video_id, labels, top_class, confidence,
        least(CAST(confidence * CAST($bins AS BIGINT) AS BIGINT), CAST($bins AS BIGINT) - 1) AS bin
    FROM judged_frames
    WHERE cell IS NOT NULL
)

SELECT
    first_value(video_id) AS video_id,
    first_value(labels) AS labels,
    cell, top_class, bin,
    count(*) AS frames,
    sum(confidence) AS confidence
FROM binned
GROUP BY cell, top_class, bin
