-- One row a run of labels, in the videos whose scored frames do not hold all their labels.
--
-- This is an input. While an evaluation is being made, its rows come from memory, with numbers in place of the names.

SELECT
    video_id, first_frame, last_frame, step,
    CASE $max_gap
        WHEN 'auto' THEN step
        WHEN 'none' THEN 9223372036854775807
        ELSE TRY_CAST($max_gap AS BIGINT)
    END AS max_gap,
    array_has_any(labels, $lesion_classes) AS is_lesion,
    lesion_id,
    has_score
FROM label_runs
WHERE evaluation = $evaluation
ORDER BY video_id, first_frame, last_frame
