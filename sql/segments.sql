-- One row a segment, as in the table `segments`: its metrics, with the class and the attributes of most of its frames.

WITH segment_runs AS (
    SELECT
        r.video_id, r.is_lesion, r.n_frames, r.labels, r.attributes,
        max(s.first_frame) OVER (PARTITION BY r.video_id ORDER BY r.first_frame ROWS UNBOUNDED PRECEDING) AS first_frame
    FROM frame_runs AS r
    LEFT JOIN segment_metrics AS s ON s.video_id = r.video_id AND s.first_frame = r.first_frame
    WHERE r.is_lesion IS NOT NULL
),

run_classes AS (
    SELECT video_id, first_frame, is_lesion, n_frames, unnest(labels) AS class
    FROM segment_runs
),

-- A lesion frame may have normal classes too, which never name its segment.
class_counts AS (
    SELECT video_id, first_frame, class, sum(n_frames) AS frames
    FROM run_classes
    WHERE NOT is_lesion OR array_has($lesion_classes, class)
    GROUP BY video_id, first_frame, class
),

classes AS (
    SELECT video_id, first_frame, first_value(class ORDER BY frames DESC, class) AS class
    FROM class_counts
    GROUP BY video_id, first_frame
),

run_attributes AS (
    SELECT video_id, first_frame, n_frames, unnest(map_keys(attributes)) AS name, unnest(map_values(attributes)) AS value
    FROM segment_runs
),

value_counts AS (
    SELECT video_id, first_frame, name, value, sum(n_frames) AS frames
    FROM run_attributes
    GROUP BY video_id, first_frame, name, value
),

most_frequent_values AS (
    SELECT video_id, first_frame, name, first_value(value ORDER BY frames DESC, value) AS value
    FROM value_counts
    GROUP BY video_id, first_frame, name
),

segment_attributes AS (
    SELECT video_id, first_frame, map(array_agg(name ORDER BY name), array_agg(value ORDER BY name)) AS attributes
    FROM most_frequent_values
    GROUP BY video_id, first_frame
)

SELECT
    $evaluation AS evaluation,
    s.video_id, s.first_frame, s.last_frame, s.n_frames, s.is_lesion, c.class,
    s.* EXCEPT (video_id, first_frame, last_frame, n_frames, is_lesion, bursts_min_2, bursts_min_4, bursts_min_8),
    a.attributes
FROM segment_metrics AS s
LEFT JOIN classes AS c ON c.video_id = s.video_id AND c.first_frame = s.first_frame
LEFT JOIN segment_attributes AS a ON a.video_id = s.video_id AND a.first_frame = s.first_frame
ORDER BY s.video_id, s.first_frame
