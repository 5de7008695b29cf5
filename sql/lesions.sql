-- One row a lesion that has a scored frame, as in the table `lesions`, and whether an alert finds it.

WITH with_nearest_alerts AS (
    SELECT
        video_id, frame_number, position, is_lesion,
        attributes['lesion_id'] AS lesion_id,
        max(CASE WHEN alert THEN frame_number END)
            OVER (PARTITION BY video_id ORDER BY frame_number ROWS UNBOUNDED PRECEDING) AS alert_before,
        min(CASE WHEN alert THEN frame_number END)
            OVER (PARTITION BY video_id ORDER BY frame_number DESC ROWS UNBOUNDED PRECEDING) AS alert_after
    FROM judged_frames
    WHERE video_id IS NOT NULL AND is_lesion IS NOT NULL
),

lesion_frames AS (
    SELECT
        *,
        lag(position) OVER in_order AS previous_position,
        lag(frame_number) OVER in_order AS previous_frame
    FROM with_nearest_alerts
    WHERE is_lesion
    WINDOW in_order AS (PARTITION BY video_id, lesion_id ORDER BY frame_number)
),

-- Frames with one id are one lesion, wherever they lie.
numbered AS (
    SELECT
        video_id, frame_number, lesion_id,
        least(frame_number - alert_before, alert_after - frame_number) AS to_nearest_alert,
        sum(CASE
            WHEN lesion_id IS NOT NULL OR position = previous_position + 1 THEN 0
            WHEN frame_number - previous_frame - 1 <= CAST($lesion_gap AS BIGINT) THEN 0
            ELSE 1
        END) OVER (PARTITION BY video_id, lesion_id ORDER BY frame_number ROWS UNBOUNDED PRECEDING) AS lesion
    FROM lesion_frames
)

SELECT
    video_id,
    min(frame_number) AS first_frame,
    max(frame_number) AS last_frame,
    lesion_id,
    count(*) AS n_frames,
    coalesce(min(to_nearest_alert) <= CAST($tolerance AS BIGINT), false) AS found
FROM numbered
GROUP BY video_id, lesion_id, lesion
ORDER BY video_id, first_frame
