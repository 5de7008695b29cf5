-- The counts of lesions and events, for DuckDB. It is told that no frame is missing.
WITH run_starts AS (
    SELECT video_id, frame_number, y, p_lesion >= 0.5 AS alert,
        y IS DISTINCT FROM lag(y) OVER in_order AS starts_lesion,
        alert IS DISTINCT FROM lag(alert) OVER in_order AS starts_event
    FROM predictions
    WINDOW in_order AS (PARTITION BY video_id ORDER BY frame_number)
    QUALIFY starts_lesion OR starts_event
),
runs AS (
    SELECT video_id, y, alert,
        sum(starts_lesion::INT) OVER in_order AS lesion, sum(starts_event::INT) OVER in_order AS event
    FROM run_starts
    WINDOW in_order AS (PARTITION BY video_id ORDER BY frame_number)
)
SELECT
    count(DISTINCT (video_id, lesion)) FILTER (y) AS lesions,
    count(DISTINCT (video_id, lesion)) FILTER (y AND alert) AS lesions_found,
    count(DISTINCT (video_id, event)) FILTER (alert) AS events,
    events - count(DISTINCT (video_id, event)) FILTER (y AND alert) AS false_events
FROM runs
