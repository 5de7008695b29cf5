-- One row an event: a run of labelled frames that alert. A gap ends it, and a change of label does not.

WITH alerts AS (
    SELECT
        video_id, frame_number, p_lesion,
        -- Along a run both counts rise by one a frame, so their difference names the run.
        position - CAST(row_number() OVER (PARTITION BY video_id ORDER BY frame_number) AS BIGINT) AS event
    FROM judged_frames
    WHERE alert AND video_id IS NOT NULL AND is_lesion IS NOT NULL
)

SELECT
    video_id,
    min(frame_number) AS first_frame,
    max(frame_number) AS last_frame,
    count(*) AS n_frames,
    max(p_lesion) AS peak
FROM alerts
GROUP BY video_id, event
ORDER BY video_id, event
