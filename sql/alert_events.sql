-- One row a burst of alerts as a viewer shows it: it needs no labels, and a change of label does not end it.

WITH with_previous_frame AS (
    SELECT
        video_id, frame_number, max_gap, is_lesion, alert, p_lesion,
        lag(frame_number) OVER in_order AS previous_frame_number,
        lag(alert, 1, false) OVER in_order AS previous_alert
    FROM judged_frames
    WHERE video_id IS NOT NULL
    WINDOW in_order AS (PARTITION BY video_id ORDER BY frame_number)
),

alerts AS (
    SELECT
        video_id, frame_number, is_lesion, p_lesion,
        CAST(NOT previous_alert OR frame_number - previous_frame_number > max_gap AS BIGINT) AS starts_event
    FROM with_previous_frame
    WHERE alert
),

numbered AS (
    SELECT
        *,
        sum(starts_event) OVER (PARTITION BY video_id ORDER BY frame_number ROWS UNBOUNDED PRECEDING) AS event
    FROM alerts
)

SELECT
    video_id,
    min(frame_number) AS first_frame,
    max(frame_number) AS last_frame,
    count(*) AS n_frames,
    count(*) FILTER (WHERE is_lesion) AS lesion_frames,
    count(*) FILTER (WHERE NOT is_lesion) AS normal_frames,
    max(p_lesion) AS peak_p_lesion,
    min(frame_number) / CAST($capture_rate AS DOUBLE) AS start_seconds,
    max(frame_number) / CAST($capture_rate AS DOUBLE) AS end_seconds
FROM numbered
GROUP BY video_id, event
ORDER BY video_id, first_frame
