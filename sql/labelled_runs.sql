-- One row a run of labelled frames, with its segment and its event, and how near it is to an alert and to a lesion.

WITH with_previous_run AS (
    SELECT
        video_id, first_frame, last_frame, n_frames, max_gap, is_lesion, alert, peak, lesion_id,
        lag(last_frame) OVER in_order AS frame_before,
        lag(is_lesion) OVER in_order AS was_lesion,
        lag(alert) OVER in_order AS had_alert
    FROM frame_runs
    WHERE is_lesion IS NOT NULL
    WINDOW in_order AS (PARTITION BY video_id ORDER BY first_frame)
),

with_gaps AS (
    SELECT *, coalesce(first_frame - frame_before > max_gap, true) AS follows_gap
    FROM with_previous_run
),

-- Running totals and extremes, from the video's start up to this run, or from this run to the video's end.
with_totals AS (
    SELECT
        video_id, first_frame, last_frame, n_frames, is_lesion, alert, peak, lesion_id, follows_gap, frame_before,
        sum(CAST(follows_gap OR is_lesion <> was_lesion AS BIGINT)) OVER so_far AS segments,
        sum(CAST(follows_gap OR alert <> had_alert AS BIGINT)) OVER so_far AS alert_stretch,
        sum(n_frames) OVER so_far AS last_position,
        max(CASE WHEN alert THEN last_frame END) OVER so_far AS alert_before,
        min(CASE WHEN alert THEN first_frame END) OVER from_here AS alert_after,
        max(CASE WHEN is_lesion THEN last_frame END) OVER so_far AS lesion_before,
        min(CASE WHEN is_lesion THEN first_frame END) OVER from_here AS lesion_after
    FROM with_gaps
    WINDOW
        so_far AS (PARTITION BY video_id ORDER BY first_frame ROWS UNBOUNDED PRECEDING),
        from_here AS (PARTITION BY video_id ORDER BY first_frame ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)
)

SELECT
    video_id, first_frame, last_frame, n_frames, is_lesion, alert, peak, lesion_id,
    -- The labelled frame just before, unless a gap lies between.
    CASE WHEN NOT follows_gap THEN frame_before END AS neighbour,
    -- Counts the video's labelled frames from 1.
    last_position,
    -- Counts the video's segments from 0.
    segments - 1 AS segment,
    -- Changes with the alert, and at a gap.
    alert_stretch,
    -- In frame numbers. NULL where the video has no alert, or no lesion.
    CASE WHEN alert THEN 0 ELSE least(first_frame - alert_before, alert_after - last_frame) END AS alert_distance,
    CASE WHEN is_lesion THEN 0 ELSE least(first_frame - lesion_before, lesion_after - last_frame) END AS lesion_distance
FROM with_totals
ORDER BY video_id, first_frame
