-- One row a cell of a video: its frames, its alerts, and the frames within `context` of an alert, which a reader looks at.
-- It needs no labels, and so takes every box of a detector.

WITH shown_runs AS (
    SELECT video_id, cell, first_frame, last_frame, n_frames, shown_alert AS alert FROM frame_runs
),

with_nearest_alerts AS (
    SELECT
        video_id, cell, n_frames, alert,
        greatest((last_frame - first_frame) / greatest(n_frames - 1, 1), 1) AS step,
        -- How much of the context is left at the run's two ends.
        CAST($context AS BIGINT) - first_frame + max(CASE WHEN alert THEN last_frame END) OVER so_far AS reach_from_start,
        CAST($context AS BIGINT) + last_frame - min(CASE WHEN alert THEN first_frame END) OVER from_here AS reach_from_end
    FROM shown_runs
    WINDOW
        so_far AS (PARTITION BY video_id ORDER BY first_frame ROWS UNBOUNDED PRECEDING),
        from_here AS (PARTITION BY video_id ORDER BY first_frame ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)
),

frames_at_ends AS (
    SELECT
        *,
        CASE WHEN reach_from_start >= 0 THEN reach_from_start / step + 1 ELSE 0 END
            + CASE WHEN reach_from_end >= 0 THEN reach_from_end / step + 1 ELSE 0 END AS near_frames
    FROM with_nearest_alerts
)

SELECT
    video_id, cell,
    sum(n_frames) AS frames,
    sum(CASE WHEN alert THEN n_frames ELSE 0 END) AS alerts,
    sum(CASE WHEN alert THEN n_frames ELSE least(n_frames, near_frames) END) AS frames_to_read
FROM frames_at_ends
GROUP BY video_id, cell
ORDER BY video_id, cell
