-- One row a lesion, as in the table `lesions`. It is found when an alert lies on it, or within the tolerance of it.
-- It also has its pairs of neighbouring frames, and those between which the alert changes.
--
-- What a span holds is a running total at its end, less that before its start. A join of spans with runs would be quadratic.

WITH lesion_runs AS (
    SELECT
        *,
        neighbour = lag(last_frame) OVER in_order AND (lesion_id IS NOT DISTINCT FROM lag(lesion_id) OVER in_order) AS goes_on,
        alert <> lag(alert) OVER in_order AS changes
    FROM (SELECT * FROM labelled_runs WHERE is_lesion)
    WINDOW in_order AS (PARTITION BY video_id ORDER BY first_frame)
),

marks AS (
    SELECT
        video_id, first_frame AS frame_number, 0 AS sign,
        CAST(NULL AS BIGINT) AS lesion_start, lesion_id,
        n_frames,
        CASE WHEN alert_distance <= CAST($tolerance AS BIGINT) THEN n_frames ELSE 0 END AS near_frames,
        CASE WHEN goes_on THEN neighbour END AS neighbour, changes
    FROM lesion_runs
    UNION ALL
    SELECT
        video_id, unnest([span_start - 1, span_end]) AS frame_number, unnest([-1, 1]) AS sign,
        lesion_start, lesion_id,
        0 AS n_frames, 0 AS near_frames,
        CAST(NULL AS BIGINT) AS neighbour, false AS changes
    FROM lesion_spans
),

-- A run makes a pair with the frame before it, unless another lesion has started since that frame.
linked AS (
    SELECT *, (neighbour >= max(lesion_start) OVER so_far) IS TRUE AS is_linked
    FROM marks
    WINDOW so_far AS (PARTITION BY video_id ORDER BY frame_number, abs(sign) ROWS UNBOUNDED PRECEDING)
),

totals AS (
    SELECT
        video_id, lesion_start, lesion_id, frame_number,
        sign * sum(n_frames) OVER so_far AS n_frames,
        sign * sum(near_frames) OVER so_far AS near_frames,
        sign * sum(greatest(n_frames - 1, 0) + CAST(is_linked AS BIGINT)) OVER so_far AS pairs,
        sign * sum(CAST(is_linked AND changes AS BIGINT)) OVER so_far AS alert_changes
    FROM linked
    WINDOW so_far AS (PARTITION BY video_id ORDER BY frame_number, abs(sign) ROWS UNBOUNDED PRECEDING)
)

SELECT
    video_id,
    lesion_start AS first_frame,
    max(frame_number) AS last_frame,
    lesion_id,
    sum(n_frames) AS n_frames,
    sum(near_frames) > 0 AS found,
    sum(pairs) AS pairs,
    sum(alert_changes) AS alert_changes
FROM totals
WHERE lesion_start IS NOT NULL
GROUP BY video_id, lesion_start, lesion_id
ORDER BY video_id, first_frame, lesion_id
