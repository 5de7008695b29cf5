-- One row a segment, with its stability (lesion) or its burden (normal). A new per-segment metric is a column here.

-- A burst is a run that alerts.
WITH runs AS (
    SELECT
        *,
        CASE WHEN alert THEN first_position END AS burst_start,
        CASE WHEN alert THEN last_position - first_position + 1 ELSE 0 END AS burst_frames
    FROM alert_runs
),

totals AS (
    SELECT
        video_id, segment, is_lesion,
        min(first_frame) AS first_frame,
        max(last_frame) AS last_frame,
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
    FROM runs
    GROUP BY video_id, segment, is_lesion
),

rates AS (
    SELECT
        *,
        n_frames - CAST($tji_denominator = 'pairs' AS BIGINT) AS chances_to_change,
        CASE WHEN NOT is_lesion THEN 1000.0 * alerts / n_frames END AS fp_per_1000,
        CASE WHEN NOT is_lesion THEN CAST(alerts AS DOUBLE) / greatest(bursts, 1) END AS fpd
    FROM totals
)

SELECT
    video_id, first_frame, last_frame, n_frames, is_lesion,
    n_frames >= CAST($min_segment AS BIGINT) AS summarised,
    alerts, bursts, longest_burst, bursts_min_2, bursts_min_4, bursts_min_8,
    CASE WHEN is_lesion AND n_frames > 1 THEN 1000.0 * alert_changes / chances_to_change END AS tji,
    CASE WHEN is_lesion THEN CAST(longest_burst AS DOUBLE) / n_frames END AS tdp,
    CASE WHEN is_lesion THEN CAST(first_alert - first_position AS DOUBLE) END AS fdl,
    fp_per_1000,
    fpd,
    fp_per_1000 * fpd AS vrbi
FROM rates
ORDER BY video_id, first_frame
