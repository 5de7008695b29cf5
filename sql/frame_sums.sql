-- One row a cell and bin of probability: the sums behind the count and calibration metrics.

WITH labelled_frames AS (
    SELECT
        cell, video_id, labels, is_lesion, alert, p_lesion,
        CAST(is_lesion AS DOUBLE) AS y,
        -- The 1e-300 makes 0 log 0 come out as 0, and changes nothing else.
        ln(p_lesion + 1e-300) AS log_p,
        ln(1 - p_lesion + 1e-300) AS log_q
    FROM judged_frames
    WHERE is_lesion IS NOT NULL
),

terms AS (
    SELECT
        cell, video_id, labels, p_lesion,
        least(CAST(p_lesion * CAST($bins AS BIGINT) AS BIGINT), CAST($bins AS BIGINT) - 1) AS bin,
        CAST(alert AS DOUBLE) AS alert,
        CAST((p_lesion >= CAST($threshold AS DOUBLE)) <> is_lesion AS DOUBLE) AS raw_error,
        (p_lesion - y) * (p_lesion - y) AS squared_error,
        -greatest(y * log_p + (1 - y) * log_q, ln(1e-15)) AS log_loss,
        (p_lesion * log_p + (1 - p_lesion) * log_q) / ln(0.5) AS entropy
    FROM labelled_frames
)

SELECT
    first_value(video_id) AS video_id,
    first_value(labels) AS labels,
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
