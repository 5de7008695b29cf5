-- One row a run of alerts, or of no alerts: the frames of one segment between two changes of the alert.

SELECT
    video_id,
    segment,
    min(first_frame) AS first_frame,
    max(last_frame) AS last_frame,
    min(last_position - n_frames) + 1 AS first_position,
    max(last_position) AS last_position,
    bool_or(is_lesion) AS is_lesion,
    bool_or(alert) AS alert
FROM labelled_runs
GROUP BY video_id, segment, alert_stretch
ORDER BY video_id, first_frame
