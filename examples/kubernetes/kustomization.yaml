apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [apply.yaml, serve.yaml]

# Its name gets a hash of the file, so an edit restarts serve.
configMapGenerator:
  - name: outbox
    files: [outbox.yaml]

images:
  - name: outbox-ctl
    newName: registry.example/outbox-ctl
    newTag: v0.1.0
