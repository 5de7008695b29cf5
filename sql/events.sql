-- One row an event, as in the table `events`. It is false when no lesion frame lies within the tolerance of it.

WITH near_a_lesion AS (
    SELECT video_id, min(first_frame) AS first_frame, min(lesion_distance) <= CAST($tolerance AS BIGINT) AS is_near
    FROM labelled_runs
    WHERE alert
    GROUP BY video_id, alert_stretch
)

SELECT e.video_id, e.first_frame, e.last_frame, e.n_frames, e.peak, n.is_near IS NOT TRUE AS is_false
FROM event_runs AS e
JOIN near_a_lesion AS n ON n.video_id = e.video_id AND n.first_frame = e.first_frame
ORDER BY e.video_id, e.first_frame
