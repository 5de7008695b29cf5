-- One row a lesion that has a scored frame, as in the table `lesions`, and whether an alert finds it.

-- Frames with no score leave a gap in a lesion, and must not make two of it. So the labels alone say what is one.
WITH labelled_runs AS (
    SELECT
        video_id, first_frame, last_frame,
        greatest(step, CAST($lesion_gap AS BIGINT) + 1) AS joining_step,
        max(last_frame) OVER (
            PARTITION BY video_id ORDER BY first_frame, last_frame ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS end_before
    FROM label_runs
    WHERE evaluation = $evaluation AND lesion_id IS NULL AND array_has_any(labels, $lesion_classes)
),

numbered_runs AS (
    SELECT
        *,
        sum(CASE WHEN first_frame - end_before <= joining_step THEN 0 ELSE 1 END)
            OVER (PARTITION BY video_id ORDER BY first_frame, last_frame) AS lesion
    FROM labelled_runs
),

labelled_lesions AS (
    SELECT video_id, min(first_frame) AS first_frame, max(last_frame) AS last_frame
    FROM numbered_runs
    GROUP BY video_id, lesion
),

with_nearest_alerts AS (
    SELECT
        video_id, frame_number, position, is_lesion,
        attributes['lesion_id'] AS lesion_id,
        max(CASE WHEN alert THEN frame_number END)
            OVER (PARTITION BY video_id ORDER BY frame_number ROWS UNBOUNDED PRECEDING) AS alert_before,
        min(CASE WHEN alert THEN frame_number END)
            OVER (PARTITION BY video_id ORDER BY frame_number DESC ROWS UNBOUNDED PRECEDING) AS alert_after
    FROM judged_frames
    WHERE video_id IS NOT NULL AND is_lesion IS NOT NULL
),

lesion_frames AS (
    SELECT
        f.*,
        l.first_frame AS labelled_from,
        lag(position) OVER in_order AS previous_position,
        lag(frame_number) OVER in_order AS previous_frame
    FROM with_nearest_alerts AS f
    LEFT JOIN labelled_lesions AS l ON l.video_id = f.video_id AND f.frame_number BETWEEN l.first_frame AND l.last_frame
    WHERE is_lesion
    WINDOW in_order AS (PARTITION BY f.video_id, lesion_id ORDER BY frame_number)
),

-- Frames with one id are one lesion, wherever they lie.
numbered AS (
    SELECT
        video_id, frame_number, lesion_id,
        least(frame_number - alert_before, alert_after - frame_number) AS to_nearest_alert,
        sum(CASE
            WHEN lesion_id IS NOT NULL OR position = previous_position + 1 OR previous_frame >= labelled_from THEN 0
            WHEN frame_number - previous_frame - 1 <= CAST($lesion_gap AS BIGINT) THEN 0
            ELSE 1
        END) OVER (PARTITION BY video_id, lesion_id ORDER BY frame_number ROWS UNBOUNDED PRECEDING) AS lesion
    FROM lesion_frames
)

SELECT
    video_id,
    min(frame_number) AS first_frame,
    max(frame_number) AS last_frame,
    lesion_id,
    count(*) AS n_frames,
    coalesce(min(to_nearest_alert) <= CAST($tolerance AS BIGINT), false) AS found
FROM numbered
GROUP BY video_id, lesion_id, lesion
ORDER BY video_id, first_frame
