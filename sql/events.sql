-- One row an event, as in the table `events`. It is false when no true run lies within the tolerance of it.

WITH true_runs AS (
    SELECT
        video_id,
        first_frame - CAST($tolerance AS BIGINT) AS reach_from,
        last_frame + CAST($tolerance AS BIGINT) AS reach_to
    FROM segment_metrics
    WHERE is_lesion
)

SELECT e.video_id, e.first_frame, e.last_frame, e.n_frames, e.peak, count(r.video_id) = 0 AS is_false
FROM event_runs AS e
LEFT JOIN true_runs AS r ON r.video_id = e.video_id AND r.reach_from <= e.last_frame AND e.first_frame <= r.reach_to
GROUP BY e.video_id, e.first_frame, e.last_frame, e.n_frames, e.peak
ORDER BY e.video_id, e.first_frame
