-- One row a frame of a stored evaluation, as the other queries take it.
--
-- This is an input. While an evaluation is being made, its rows come from memory, with numbers in place of the names.

-- With the parameter `finding`, that class is the only lesion, and the score and the alert are its own.
WITH frames AS (
    SELECT
        video_id, frame_number, labels, probabilities, attributes,
        CASE WHEN $finding = '' OR is_lesion IS NULL THEN is_lesion ELSE array_has(labels, $finding) END AS is_lesion,
        CASE WHEN $finding = '' THEN alert ELSE array_has(alerting_findings, $finding) END AS alert,
        CASE
            WHEN $finding = '' THEN p_lesion
            ELSE coalesce(probabilities[CAST($finding_position AS BIGINT)], 0)
        END AS p_lesion,
        -- Only a detector's frames have these, which take every box, in the right place or not.
        CASE WHEN $finding = '' THEN shown_alert ELSE array_has(shown_findings, $finding) END AS alert_of_every_box,
        CASE
            WHEN $finding = '' THEN shown_p_lesion
            ELSE shown_probabilities[CAST($finding_position AS BIGINT)]
        END AS score_of_every_box
    FROM evaluated_frames
    WHERE evaluation = $evaluation
),

steps AS (
    SELECT video_id, frame_number - lag(frame_number) OVER (PARTITION BY video_id ORDER BY frame_number) AS step
    FROM frames
    WHERE video_id IS NOT NULL
),

step_counts AS (
    SELECT video_id, step, count(*) AS times
    FROM steps
    WHERE step IS NOT NULL
    GROUP BY video_id, step
),

most_common_steps AS (
    SELECT video_id, first_value(step ORDER BY times DESC, step) AS step
    FROM step_counts
    GROUP BY video_id
),

-- Empty when the model has no probabilities for the labels' classes.
model_classes AS (
    SELECT class_index, class FROM class_metrics WHERE evaluation = $evaluation AND $finding = ''
),

with_neighbours AS (
    SELECT
        f.*,
        -- The largest step between neighbours that does not end a segment.
        CASE $max_gap
            WHEN 'auto' THEN coalesce(s.step, 1)
            WHEN 'none' THEN 9223372036854775807
            ELSE TRY_CAST($max_gap AS BIGINT)
        END AS max_gap,
        lag(frame_number) OVER (PARTITION BY f.video_id, is_lesion IS NULL ORDER BY frame_number) AS previous_frame,
        array_max(probabilities) AS top_probability,
        CAST(array_position(probabilities, array_max(probabilities)) AS BIGINT) - 1 AS top_index
    FROM frames AS f
    LEFT JOIN most_common_steps AS s ON s.video_id = f.video_id
)

SELECT
    f.video_id,
    f.frame_number,
    f.max_gap,
    -- Counts the video's labelled frames from 1, and skips a number at a gap.
    sum(CASE WHEN f.is_lesion IS NULL THEN 0 WHEN f.frame_number - f.previous_frame > f.max_gap THEN 2 ELSE 1 END)
        OVER (PARTITION BY f.video_id ORDER BY f.frame_number ROWS UNBOUNDED PRECEDING) AS position,
    f.labels,
    f.is_lesion,
    -- A cell is the frames of one video with one label. Sums over cells add up to those of any group.
    CASE WHEN f.is_lesion IS NOT NULL THEN concat_ws(': ', f.video_id, array_to_string(f.labels, ' + ')) END AS cell,
    f.alert,
    f.p_lesion,
    coalesce(c.class, CASE WHEN f.p_lesion >= 0.5 THEN 'lesion' ELSE 'normal' END) AS top_class,
    CASE WHEN c.class IS NULL THEN greatest(f.p_lesion, 1 - f.p_lesion) ELSE f.top_probability END AS confidence,
    f.attributes,
    coalesce(f.alert_of_every_box, f.alert) AS shown_alert,
    coalesce(f.score_of_every_box, f.p_lesion) AS shown_p_lesion
FROM with_neighbours AS f
LEFT JOIN model_classes AS c ON c.class_index = f.top_index
