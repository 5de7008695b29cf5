-- One row a run: evenly spaced frames of a video that agree in their labels, attributes and alert.
-- No run crosses a gap, or an end of a run of labels. The windows of the other files read runs, which are few.
--
-- This is an input. While an evaluation is being made, its rows come from memory, with numbers in place of the names.

WITH frames AS (
    SELECT
        video_id, frame_number, max_gap, cell, labels, attributes, is_lesion, alert, p_lesion, shown_alert, shown_p_lesion,
        named_struct(
            'labels', labels, 'names', map_keys(attributes), 'values', map_values(attributes), 'alert', alert, 'shown', shown_alert
        ) AS kind,
        frame_number - lag(frame_number) OVER (PARTITION BY video_id ORDER BY frame_number) AS step
    FROM judged_frames
    WHERE video_id IS NOT NULL
),

-- A run of labels has an edge before its first frame, and another after its last.
frames_and_edges AS (
    SELECT video_id, frame_number, 0 AS is_edge FROM frames
    UNION ALL
    SELECT video_id, unnest([first_frame, last_frame + 1]) AS frame_number, 1 AS is_edge FROM judged_labels
),

edges_so_far AS (
    SELECT *, sum(is_edge) OVER (PARTITION BY video_id ORDER BY frame_number) AS edges
    FROM frames_and_edges
),

starts AS (
    SELECT
        f.*,
        coalesce(
            step > max_gap
                OR step <> coalesce(lag(step) OVER in_order, step)
                OR kind <> lag(kind) OVER in_order
                OR edges <> lag(edges) OVER in_order,
            true
        ) AS starts_run
    FROM frames AS f
    JOIN edges_so_far AS e ON e.video_id = f.video_id AND e.frame_number = f.frame_number AND e.is_edge = 0
    WINDOW in_order AS (PARTITION BY f.video_id ORDER BY f.frame_number)
),

numbered AS (
    SELECT *, sum(CAST(starts_run AS BIGINT)) OVER (PARTITION BY video_id ORDER BY frame_number) AS run
    FROM starts
)

SELECT
    video_id,
    min(frame_number) AS first_frame,
    max(frame_number) AS last_frame,
    count(*) AS n_frames,
    min(max_gap) AS max_gap,
    min(cell) AS cell,
    first_value(labels) AS labels,
    bool_or(is_lesion) AS is_lesion,
    bool_or(alert) AS alert,
    max(p_lesion) AS peak,
    min(attributes['lesion_id']) AS lesion_id,
    first_value(attributes) AS attributes,
    bool_or(shown_alert) AS shown_alert,
    max(shown_p_lesion) AS shown_peak
FROM numbered
GROUP BY video_id, run
ORDER BY video_id, first_frame
