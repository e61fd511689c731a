# kubectl apply -k deploy/kubernetes, after making the Secret that docs/storage.md describes.
# These manifests have not been run on a cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - collector.yaml
  - worker.yaml
images:
  # Build deploy/Dockerfile, push it, and name it here.
  - name: failtrace
    newName: failtrace
    newTag: "0.2.0"
