-- One row a lesion, as in the table `lesions`, and whether an alert finds it.
-- Lesions follow from the labels alone. A video's labels are in `label_runs` if its scored frames do not hold them all.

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
        video_id, frame_number, position, lesion_id,
        coalesce(least(frame_number - alert_before, alert_after - frame_number) <= CAST($tolerance AS BIGINT), false) AS found
    FROM with_nearest_alerts
    WHERE is_lesion
),

runs AS (
    SELECT
        *,
        CASE $max_gap
            WHEN 'auto' THEN step
            WHEN 'none' THEN 9223372036854775807
            ELSE TRY_CAST($max_gap AS BIGINT)
        END AS max_gap,
        max(last_frame) OVER (
            PARTITION BY video_id ORDER BY first_frame RANGE BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS labelled_until
    FROM label_runs
    WHERE evaluation = $evaluation
),

lesion_runs AS (
    SELECT
        *,
        max(last_frame) OVER (
            PARTITION BY video_id, lesion_id ORDER BY first_frame, last_frame
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS end_before
    FROM runs
    WHERE array_has_any(labels, $lesion_classes)
),

-- Runs with one id are one lesion, wherever they lie. `max_gap` bridges only frames that have no label at all.
numbered_runs AS (
    SELECT
        video_id, first_frame, last_frame, lesion_id,
        sum(CASE
            WHEN lesion_id IS NOT NULL THEN 0
            WHEN first_frame - end_before <= greatest(step, CAST($lesion_gap AS BIGINT) + 1) THEN 0
            WHEN first_frame - end_before <= max_gap AND labelled_until <= end_before THEN 0
            ELSE 1
        END) OVER (PARTITION BY video_id, lesion_id ORDER BY first_frame, last_frame) AS lesion
    FROM lesion_runs
),

lesions_of_runs AS (
    SELECT
        r.video_id,
        min(r.first_frame) AS first_frame,
        max(r.last_frame) AS last_frame,
        r.lesion_id,
        count(DISTINCT f.frame_number) AS n_frames,
        coalesce(bool_or(f.found), false) AS found
    FROM numbered_runs AS r
    LEFT JOIN lesion_frames AS f ON f.video_id = r.video_id AND f.frame_number BETWEEN r.first_frame AND r.last_frame
    GROUP BY r.video_id, r.lesion_id, r.lesion
),

other_frames AS (
    SELECT
        *,
        lag(position) OVER in_order AS previous_position,
        lag(frame_number) OVER in_order AS previous_frame
    FROM lesion_frames
    WHERE video_id NOT IN (SELECT video_id FROM label_runs WHERE evaluation = $evaluation)
    WINDOW in_order AS (PARTITION BY video_id, lesion_id ORDER BY frame_number)
),

numbered_frames AS (
    SELECT
        video_id, frame_number, lesion_id, found,
        sum(CASE
            WHEN lesion_id IS NOT NULL OR position = previous_position + 1 THEN 0
            WHEN frame_number - previous_frame - 1 <= CAST($lesion_gap AS BIGINT) THEN 0
            ELSE 1
        END) OVER (PARTITION BY video_id, lesion_id ORDER BY frame_number ROWS UNBOUNDED PRECEDING) AS lesion
    FROM other_frames
),

lesions_of_frames AS (
    SELECT
        video_id,
        min(frame_number) AS first_frame,
        max(frame_number) AS last_frame,
        lesion_id,
        count(*) AS n_frames,
        bool_or(found) AS found
    FROM numbered_frames
    GROUP BY video_id, lesion_id, lesion
)

SELECT * FROM lesions_of_runs
UNION ALL
SELECT * FROM lesions_of_frames
ORDER BY video_id, first_frame
