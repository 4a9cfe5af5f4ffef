# Runs the end-to-end workflow on the cluster of cluster.yaml.
# A finished RayJob does not run again: delete it, and apply it afresh to resume.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: dvcray-end-to-end
spec:
  clusterSelector: {ray.io/cluster: dvcray}
  entrypoint: >-
    python /opt/workflows/end_to_end.py kitchen
    --videos s3://BUCKET/videos --train s3://BUCKET/train.json --val s3://BUCKET/val.json
    --test s3://BUCKET/test.json --out s3://BUCKET/kitchen
