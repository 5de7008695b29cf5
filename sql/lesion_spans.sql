-- One row a span of frame numbers that belongs to a lesion. The spans of one lesion do not overlap.
-- Lesions follow from the labels alone: from `judged_labels` where a video is there, and otherwise from its scored frames.

WITH labels AS (
    SELECT
        *,
        max(last_frame) OVER (
            PARTITION BY video_id ORDER BY first_frame RANGE BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS labelled_until
    FROM judged_labels
),

-- A piece with no id joins the lesion before it if that ends at most `reach` frames earlier.
pieces AS (
    SELECT
        video_id, first_frame, last_frame, lesion_id, has_score,
        -- `max_gap` bridges only frames that have no label at all.
        greatest(step, least(max_gap, first_frame - labelled_until)) AS reach
    FROM labels
    WHERE is_lesion
    UNION ALL
    SELECT video_id, first_frame, last_frame, lesion_id, true AS has_score, first_frame - neighbour AS reach
    FROM labelled_runs AS r
    LEFT ANTI JOIN judged_labels AS l USING (video_id)
    WHERE r.is_lesion
),

with_ends AS (
    SELECT
        *,
        max(last_frame) OVER (
            PARTITION BY video_id, lesion_id ORDER BY first_frame, last_frame
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS end_before
    FROM pieces
),

-- Pieces with one id are one lesion, wherever they lie.
with_starts AS (
    SELECT
        *,
        end_before IS NULL
            OR (lesion_id IS NULL AND first_frame - end_before > greatest(reach, CAST($lesion_gap AS BIGINT) + 1))
            AS starts_lesion
    FROM with_ends
)

SELECT
    video_id,
    -- The lesion's own first frame, which names it together with its id.
    max(CASE WHEN starts_lesion THEN first_frame END) OVER (
        PARTITION BY video_id, lesion_id ORDER BY first_frame, last_frame ROWS UNBOUNDED PRECEDING
    ) AS lesion_start,
    lesion_id,
    -- A piece that earlier ones cover is left with no frames: it then starts after its end.
    greatest(first_frame, end_before + 1) AS span_start,
    greatest(last_frame, end_before) AS span_end,
    has_score
FROM with_starts
ORDER BY video_id, lesion_start, lesion_id, span_start
