-- One row a segment, as in the table `segments`: its metrics, with the class and the attributes of most of its frames.

WITH segment_frames AS (
    SELECT
        f.video_id, f.is_lesion, f.labels, f.attributes,
        max(s.first_frame) OVER (PARTITION BY f.video_id ORDER BY f.frame_number) AS first_frame
    FROM judged_frames AS f
    LEFT JOIN segment_metrics AS s ON s.video_id = f.video_id AND s.first_frame = f.frame_number
    WHERE f.video_id IS NOT NULL AND f.is_lesion IS NOT NULL
),

frame_classes AS (
    SELECT video_id, first_frame, is_lesion, unnest(labels) AS class
    FROM segment_frames
),

-- A lesion frame may have normal classes too, which never name its segment.
class_counts AS (
    SELECT video_id, first_frame, class, count(*) AS frames
    FROM frame_classes
    WHERE NOT is_lesion OR array_has($lesion_classes, class)
    GROUP BY video_id, first_frame, class
),

classes AS (
    SELECT video_id, first_frame, first_value(class ORDER BY frames DESC, class) AS class
    FROM class_counts
    GROUP BY video_id, first_frame
),

frame_attributes AS (
    SELECT video_id, first_frame, unnest(map_keys(attributes)) AS name, unnest(map_values(attributes)) AS value
    FROM segment_frames
),

value_counts AS (
    SELECT video_id, first_frame, name, value, count(*) AS frames
    FROM frame_attributes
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
