-- One row a tenth of the model's uncertainty, with how often the raw probability is on the wrong side of the threshold.

WITH terms AS (
    SELECT
        CAST((p_lesion >= CAST($threshold AS DOUBLE)) <> is_lesion AS BIGINT) AS raw_error,
        -- The 1e-300 makes 0 log 0 come out as 0, and changes nothing else.
        -(p_lesion * log2(p_lesion + 1e-300) + (1 - p_lesion) * log2(1 - p_lesion + 1e-300)) AS entropy
    FROM judged_frames
    WHERE is_lesion IS NOT NULL
),

binned AS (
    SELECT raw_error, entropy, least(CAST(entropy * 10 AS BIGINT), 9) AS bin
    FROM terms
)

SELECT
    bin,
    bin / 10.0 AS entropy_from,
    (bin + 1) / 10.0 AS entropy_to,
    count(*) AS frames,
    sum(raw_error) AS errors,
    avg(entropy) AS mean_entropy,
    avg(raw_error) AS error_rate
FROM binned
GROUP BY bin
ORDER BY bin
