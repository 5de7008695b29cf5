-- One row a patient, or a video that names none: the counts behind the metrics by patient.
--
-- A patient's videos may be judged on different machines, so an evaluation adds up the same counts when they meet.

WITH videos AS (
    SELECT video_id, max(p_lesion) AS top_score
    FROM judged_frames
    WHERE video_id IS NOT NULL AND is_lesion IS NOT NULL
    GROUP BY video_id
),

patients_of_videos AS (
    SELECT video_id, min(patient_id) AS patient_id FROM evaluated_frames WHERE evaluation = $evaluation GROUP BY video_id
),

lesion_counts AS (
    SELECT video_id, count(*) AS lesions, sum(CAST(found AS BIGINT)) AS found FROM "lesions.sql" GROUP BY video_id
),

event_counts AS (
    SELECT video_id, count(*) AS events FROM event_runs GROUP BY video_id
)

SELECT
    p.patient_id,
    min(v.video_id) AS first_video,
    count(*) AS videos,
    coalesce(sum(l.lesions), 0) AS lesions,
    coalesce(sum(l.found), 0) AS lesions_found,
    coalesce(sum(e.events), 0) AS events,
    max(v.top_score) AS top_score
FROM videos AS v
JOIN patients_of_videos AS p ON p.video_id = v.video_id
LEFT JOIN lesion_counts AS l ON l.video_id = v.video_id
LEFT JOIN event_counts AS e ON e.video_id = v.video_id
GROUP BY p.patient_id, CASE WHEN p.patient_id IS NULL THEN v.video_id END
ORDER BY first_video
