-- The sums behind the count and calibration metrics, for each cell and probability bin.
-- A cell is a set of frames with one label that no group or bootstrap draw ever separates,
-- so adding up rows gives the sums of any group or draw.
--
-- judged_frames: one row a scored frame. `alert` is what the alert rule shows.
-- $bins: the count of equal bins over [0, 1]. $threshold: where the raw probability alerts.

WITH labelled_frames AS (
    SELECT cell, is_lesion, alert, p_lesion, CAST(is_lesion AS DOUBLE) AS y
    FROM judged_frames
    WHERE is_lesion IS NOT NULL
),

terms AS (
    SELECT
        cell, p_lesion,
        least(CAST(p_lesion * $bins AS BIGINT), $bins - 1) AS bin,
        CAST(alert AS DOUBLE) AS alert,
        CAST((p_lesion >= $threshold) <> is_lesion AS DOUBLE) AS raw_error,
        (p_lesion - y) * (p_lesion - y) AS squared_error,
        -ln(greatest(y * p_lesion + (1 - y) * (1 - p_lesion), 1e-15)) AS log_loss,
        -- The 1e-300 makes 0 log 0 come out as 0, and changes nothing else.
        -(p_lesion * log2(p_lesion + 1e-300) + (1 - p_lesion) * log2(1 - p_lesion + 1e-300)) AS entropy
    FROM labelled_frames
)

SELECT
    cell, bin,
    count(*) AS frames,
    sum(alert) AS alerts,
    sum(p_lesion) AS probability,
    sum(squared_error) AS squared_error,
    sum(log_loss) AS log_loss,
    sum(raw_error) AS raw_errors,
    avg(entropy) AS mean_entropy,
    var_pop(entropy) AS entropy_variance,
    sum(entropy * raw_error) AS entropy_of_errors
FROM terms
GROUP BY cell, bin
