-- One row a lesion, as in the table `lesions`. It is found when an alert lies on it, or within the tolerance of it.
--
-- What a span holds is a running total at its end, less that before its start. A join of spans with runs would be quadratic.

WITH marks AS (
    SELECT
        video_id, first_frame AS frame_number, 0 AS sign,
        CAST(NULL AS BIGINT) AS lesion_start, lesion_id,
        n_frames,
        CASE WHEN alert_distance <= CAST($tolerance AS BIGINT) THEN n_frames ELSE 0 END AS near_frames
    FROM labelled_runs
    WHERE is_lesion
    UNION ALL
    SELECT
        video_id, unnest([span_start - 1, span_end]) AS frame_number, unnest([-1, 1]) AS sign,
        lesion_start, lesion_id,
        0 AS n_frames, 0 AS near_frames
    FROM lesion_spans
),

totals AS (
    SELECT
        video_id, lesion_start, lesion_id, frame_number,
        sign * sum(n_frames) OVER so_far AS n_frames,
        sign * sum(near_frames) OVER so_far AS near_frames
    FROM marks
    WINDOW so_far AS (PARTITION BY video_id ORDER BY frame_number, abs(sign) ROWS UNBOUNDED PRECEDING)
)

SELECT
    video_id,
    lesion_start AS first_frame,
    max(frame_number) AS last_frame,
    lesion_id,
    sum(n_frames) AS n_frames,
    sum(near_frames) > 0 AS found
FROM totals
WHERE lesion_start IS NOT NULL
GROUP BY video_id, lesion_start, lesion_id
ORDER BY video_id, first_frame, lesion_id
