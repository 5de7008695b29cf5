-- The last frame of each run: a stretch of one segment in which the alert does not change.
-- This is the only window over every frame; segments.sql needs these rows alone.
--
-- judged_frames: one row a scored frame. `video` is a number, NULL for a still, and
-- `max_gap` is the largest step between neighbours that does not end a segment.

WITH labelled_frames AS (
    SELECT video, frame_number, max_gap, is_lesion, alert
    FROM judged_frames
    WHERE video IS NOT NULL AND is_lesion IS NOT NULL
),

with_next_frame AS (
    SELECT
        video, frame_number, max_gap, is_lesion, alert,
        row_number() OVER in_order AS position,
        lead(frame_number) OVER in_order AS next_frame_number,
        lead(is_lesion) OVER in_order AS next_is_lesion,
        lead(alert) OVER in_order AS next_alert
    FROM labelled_frames
    WINDOW in_order AS (PARTITION BY video ORDER BY frame_number)
),

with_changes AS (
    SELECT
        video, position, is_lesion, alert,
        next_frame_number IS NULL
            OR next_frame_number - frame_number > max_gap
            OR next_is_lesion <> is_lesion AS ends_segment,
        next_alert <> alert AS ends_run
    FROM with_next_frame
),

run_ends AS (
    SELECT video, CAST(position AS BIGINT) AS position, is_lesion, alert, CAST(ends_segment AS BIGINT) AS segments_ended
    FROM with_changes
    WHERE ends_segment OR ends_run
)

SELECT
    video, position, is_lesion, alert,
    sum(segments_ended) OVER (PARTITION BY video ORDER BY position ROWS UNBOUNDED PRECEDING) - segments_ended AS segment
FROM run_ends
