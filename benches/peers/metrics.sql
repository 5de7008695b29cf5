-- The default metrics of `endolake eval`, for DuckDB. It is told that videos are sampled at every frame.
WITH frames AS NOT MATERIALIZED (
    SELECT video_id, frame_number, p_lesion AS p, y, p_lesion >= 0.5 AS alert FROM predictions
),

-- Neighbouring frames are compared once; all later windows see only the starts of runs.
run_starts AS (
    SELECT video_id, frame_number, y, alert, lag(frame_number) OVER in_order AS previous_frame,
        coalesce(frame_number - previous_frame > 1 OR y <> lag(y) OVER in_order, true) AS starts_segment
    FROM frames
    WINDOW in_order AS (PARTITION BY video_id ORDER BY frame_number)
    QUALIFY starts_segment OR alert <> lag(alert) OVER in_order
),
runs AS (
    SELECT video_id, frame_number, y, alert, sum(starts_segment::INT) OVER in_order AS segment,
        coalesce(lead(previous_frame) OVER in_order, last_frame) - frame_number + 1 AS n
    FROM run_starts JOIN (SELECT video_id, max(frame_number) AS last_frame FROM frames GROUP BY 1) USING (video_id)
    WINDOW in_order AS (PARTITION BY video_id ORDER BY frame_number)
),
segments AS (
    SELECT video_id, y, sum(n) AS length, length >= 30 AS long, sum(n * alert::INT) AS alerts, count_if(alert) AS bursts,
        count_if(alert AND n >= 2) AS bursts_2, count_if(alert AND n >= 4) AS bursts_4, count_if(alert AND n >= 8) AS bursts_8,
        CASE WHEN y AND long THEN 1000 * (count(*) - 1) / (length - 1) END AS tji,
        CASE WHEN y AND long THEN max(n * alert::INT) / length END AS tdp,
        CASE WHEN y AND long THEN min(frame_number) FILTER (alert) - min(frame_number) END AS fdl,
        CASE WHEN NOT y AND long THEN 1000 * alerts / length END AS rate,
        CASE WHEN NOT y AND long THEN alerts / greatest(bursts, 1) END AS fpd,
        rate * fpd AS vrbi
    FROM runs GROUP BY video_id, segment, y
),
of_segments AS (
    SELECT count(DISTINCT video_id) AS videos, count(tdp) AS lesion_segments, count(tdp) - count(fdl) AS missed_segments,
        avg(tji) AS tji_mean, quantile_cont(tji, 0.95) AS tji_p95, max(tji) AS tji_worst,
        avg(tdp) AS tdp_mean, quantile_cont(tdp, 0.1) AS tdp_p10, min(tdp) AS tdp_worst,
        avg(fdl) AS fdl_mean, quantile_cont(fdl, 0.95) AS fdl_p95, max(fdl) AS fdl_worst, count(rate) AS normal_segments,
        avg(rate) AS fp_per_1000_mean, quantile_cont(rate, 0.95) AS fp_per_1000_p95, max(rate) AS fp_per_1000_worst,
        avg(fpd) AS fpd_mean, quantile_cont(fpd, 0.95) AS fpd_p95, max(fpd) AS fpd_worst,
        avg(vrbi) AS vrbi_mean, quantile_cont(vrbi, 0.95) AS vrbi_p95, max(vrbi) AS vrbi_worst,
        avg((alerts > 0)::INT) FILTER (y) AS lesion_sensitivity, sum(bursts) FILTER (NOT y) AS false_alarms,
        sum(bursts_2) FILTER (NOT y) AS false_alarms_min_2, sum(bursts_4) FILTER (NOT y) AS false_alarms_min_4,
        sum(bursts_8) FILTER (NOT y) AS false_alarms_min_8, false_alarms / videos AS false_alarms_per_video
    FROM segments
),

ranked AS (
    SELECT y, sum(y::INT) OVER down_to AS tp, count(*) OVER down_to AS seen, rank() OVER (ORDER BY p DESC) AS first_rank
    FROM frames WINDOW down_to AS (ORDER BY p DESC)
),
of_ranks AS (
    SELECT avg(tp / seen) AS auprc,
        1 - (sum((first_rank + seen) / 2) - count(*) * (count(*) + 1) / 2)
            / (count(*) * ((SELECT count(*) FROM frames) - count(*))) AS auroc
    FROM ranked WHERE y
),

cells AS (
    SELECT y, alert, least(floor(p * 15), 14) AS bin, least(floor(greatest(p, 1 - p) * 15), 14) AS top_bin,
        count(*) AS n, sum(p) AS p, sum((p - y::INT) * (p - y::INT)) AS squared,
        sum(-ln(greatest(if(y, p, 1 - p), 1e-15))) AS loss, sum(h) AS h, sum(h * h) AS hh
    FROM (SELECT *, -(p * log2(p + 1e-300) + (1 - p) * log2(1 - p + 1e-300)) AS h FROM frames)
    GROUP BY ALL
),
of_frames AS (
    SELECT sum(n) AS frames, sum(n) FILTER (y AND alert) AS tp, sum(n) FILTER (NOT y AND alert) AS fp,
        sum(n) FILTER (NOT y AND NOT alert) AS tn, sum(n) FILTER (y AND NOT alert) AS fn,
        (tp + tn) / frames AS accuracy, tp / (tp + fp) AS "precision", tp / (tp + fn) AS recall,
        tn / (tn + fp) AS specificity, 2 * tp / (2 * tp + fp + fn) AS f1, (recall + specificity) / 2 AS balanced_accuracy,
        (tp + fp) / frames AS review_fraction, sum(squared) / frames AS brier, sum(loss) / frames AS nll,
        sum(n - h) FILTER (y = alert) / sum(n - h) AS uwds, sum(h) / frames AS mean_h,
        (sum(h) FILTER (y <> alert) / frames - mean_h * (1 - accuracy))
            / sqrt((sum(hh) / frames - mean_h * mean_h) * accuracy * (1 - accuracy)) AS uec
    FROM cells
)

SELECT *,
    (SELECT sum(abs(gap)) FROM (SELECT sum(p - n * y::INT) AS gap FROM cells GROUP BY bin)) / frames AS ece,
    (SELECT sum(abs(gap)) FROM (SELECT sum(if(alert, p, n - p) - n * (y = alert)::INT) AS gap FROM cells GROUP BY top_bin))
        / frames AS ece_top_label
FROM of_segments, of_ranks, of_frames
