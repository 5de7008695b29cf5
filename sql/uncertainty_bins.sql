-- How often the raw alert is wrong, by tenths of the model's uncertainty.
--
-- judged_frames: one row a scored frame. $threshold: where the raw probability alerts.

WITH terms AS (
    SELECT
        CAST((p_lesion >= $threshold) <> is_lesion AS BIGINT) AS raw_error,
        -- The 1e-300 makes 0 log 0 come out as 0, and changes nothing else.
        -(p_lesion * log2(p_lesion + 1e-300) + (1 - p_lesion) * log2(1 - p_lesion + 1e-300)) AS entropy
    FROM judged_frames
    WHERE is_lesion IS NOT NULL
),

binned AS (
    SELECT raw_error, entropy, least(CAST(entropy * 10 AS BIGINT), 9) AS bin
    FROM terms
)

SELECT bin, count(*) AS frames, sum(raw_error) AS errors, sum(entropy) AS entropy
FROM binned
GROUP BY bin
