-- One row a burst of alerts as a viewer shows it: it needs no labels, and a change of label does not end it.

WITH alerts AS (
    SELECT
        video_id, first_frame, last_frame, n_frames, is_lesion, shown_alert AS alert, shown_peak AS peak,
        NOT lag(shown_alert, 1, false) OVER in_order OR first_frame - lag(last_frame) OVER in_order > max_gap AS starts_event
    FROM frame_runs
    WINDOW in_order AS (PARTITION BY video_id ORDER BY first_frame)
),

numbered AS (
    SELECT
        *,
        sum(CAST(starts_event AS BIGINT)) OVER (PARTITION BY video_id ORDER BY first_frame ROWS UNBOUNDED PRECEDING) AS event
    FROM alerts
    WHERE alert
)

SELECT
    video_id,
    min(first_frame) AS first_frame,
    max(last_frame) AS last_frame,
    sum(n_frames) AS n_frames,
    sum(CASE WHEN is_lesion THEN n_frames ELSE 0 END) AS lesion_frames,
    sum(CASE WHEN NOT is_lesion THEN n_frames ELSE 0 END) AS normal_frames,
    max(peak) AS peak_p_lesion,
    min(first_frame) / CAST($capture_rate AS DOUBLE) AS start_seconds,
    max(last_frame) / CAST($capture_rate AS DOUBLE) AS end_seconds
FROM numbered
GROUP BY video_id, event
ORDER BY video_id, first_frame
