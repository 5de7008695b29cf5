-- One row a segment, with its stability (lesion) or its burden (normal).
--
-- change_points: see change_points.sql. `position` counts a video's labelled frames from 1.
-- $min_segment: the fewest frames of a segment that is summarised.
-- $tji_offset: 1 divides the jitter by pairs of neighbours, 0 by frames.

WITH runs AS (
    SELECT
        video, segment, is_lesion, alert,
        position AS last_position,
        lag(position, 1, 0) OVER (PARTITION BY video ORDER BY position) + 1 AS first_position
    FROM change_points
),

-- A burst is a run that alerts.
with_bursts AS (
    SELECT
        video, segment, is_lesion, first_position, last_position,
        CASE WHEN alert THEN first_position END AS burst_start,
        CASE WHEN alert THEN last_position - first_position + 1 ELSE 0 END AS burst_frames
    FROM runs
),

totals AS (
    SELECT
        video, segment, is_lesion,
        min(first_position) AS first_position,
        max(last_position) - min(first_position) + 1 AS n_frames,
        count(*) - 1 AS alert_changes,
        min(burst_start) AS first_alert,
        sum(burst_frames) AS alerts,
        max(burst_frames) AS longest_burst,
        count(burst_start) AS bursts,
        sum(CAST(burst_frames >= 2 AS BIGINT)) AS bursts_min_2,
        sum(CAST(burst_frames >= 4 AS BIGINT)) AS bursts_min_4,
        sum(CAST(burst_frames >= 8 AS BIGINT)) AS bursts_min_8
    FROM with_bursts
    GROUP BY video, segment, is_lesion
),

rates AS (
    SELECT
        *,
        CASE WHEN is_lesion AND n_frames > 1 THEN 1000.0 * alert_changes / (n_frames - $tji_offset) END AS tji,
        CASE WHEN is_lesion THEN CAST(longest_burst AS DOUBLE) / n_frames END AS tdp,
        CASE WHEN is_lesion THEN CAST(first_alert - first_position AS DOUBLE) END AS fdl,
        CASE WHEN NOT is_lesion THEN 1000.0 * alerts / n_frames END AS fp_per_1000,
        CASE WHEN NOT is_lesion THEN CAST(alerts AS DOUBLE) / greatest(bursts, 1) END AS fpd
    FROM totals
)

SELECT
    video, first_position, n_frames, is_lesion,
    n_frames >= $min_segment AS summarised,
    alerts, longest_burst, bursts, bursts_min_2, bursts_min_4, bursts_min_8,
    tji, tdp, fdl, fp_per_1000, fpd,
    fp_per_1000 * fpd AS vrbi
FROM rates
ORDER BY video, first_position
