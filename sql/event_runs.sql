-- One row an event: a run of labelled frames that alert. A gap ends it, and a change of label does not.

SELECT
    video_id,
    min(first_frame) AS first_frame,
    max(last_frame) AS last_frame,
    sum(n_frames) AS n_frames,
    max(peak) AS peak
FROM labelled_runs
WHERE alert
GROUP BY video_id, alert_stretch
ORDER BY video_id, first_frame
