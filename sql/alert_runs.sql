-- One row a run: the frames of one segment between two changes of the alert.
--
-- Only the first window is over every frame. All that follows reads the few frames at which something changes.

WITH labelled_frames AS (
    SELECT video_id, frame_number, max_gap, is_lesion, alert
    FROM judged_frames
    WHERE video_id IS NOT NULL AND is_lesion IS NOT NULL
),

with_next_frame AS (
    SELECT
        video_id, frame_number, max_gap, is_lesion, alert,
        -- Counts the video's labelled frames from 1.
        row_number() OVER in_order AS position,
        lead(frame_number) OVER in_order AS next_frame_number,
        lead(is_lesion) OVER in_order AS next_is_lesion,
        lead(alert) OVER in_order AS next_alert
    FROM labelled_frames
    WINDOW in_order AS (PARTITION BY video_id ORDER BY frame_number)
),

with_changes AS (
    SELECT
        video_id, frame_number, next_frame_number, position, is_lesion, alert,
        next_frame_number IS NULL
            OR next_frame_number - frame_number > max_gap
            OR next_is_lesion <> is_lesion AS ends_segment,
        next_alert <> alert AS alert_changes
    FROM with_next_frame
),

-- The first frame of a video is kept too, since no earlier frame gives its number.
change_points AS (
    SELECT *, first_value(frame_number) OVER (PARTITION BY video_id ORDER BY frame_number) AS video_start
    FROM with_changes
    WHERE ends_segment OR alert_changes OR position = 1
),

run_ends AS (
    SELECT
        video_id, video_start, frame_number, next_frame_number, is_lesion, alert,
        CAST(position AS BIGINT) AS position,
        CAST(ends_segment AS BIGINT) AS segments_ended
    FROM change_points
    WHERE ends_segment OR alert_changes
)

SELECT
    video_id,
    -- Counts the video's segments from 0.
    sum(segments_ended) OVER (PARTITION BY video_id ORDER BY frame_number ROWS UNBOUNDED PRECEDING)
        - segments_ended AS segment,
    coalesce(lag(next_frame_number) OVER in_order, video_start) AS first_frame,
    frame_number AS last_frame,
    lag(position, 1, 0) OVER in_order + 1 AS first_position,
    position AS last_position,
    is_lesion,
    alert
FROM run_ends
WINDOW in_order AS (PARTITION BY video_id ORDER BY frame_number)
