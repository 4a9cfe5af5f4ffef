# The Hugging Face cache that all pods share, so that a new node downloads no model.
# STORAGE_CLASS must allow ReadWriteMany, as EFS, Filestore and NFS do, and let user 1000 write.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: dvcray-models
spec:
  accessModes: [ReadWriteMany]
  storageClassName: STORAGE_CLASS
  resources:
    requests: {storage: 100Gi}
