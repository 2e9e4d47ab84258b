# Needs the Secrets evalq-redis and evalq-keys, and evalq-replies, which names the bucket in which
# replies rest. Without that one they stay in Redis. docs/operating/operating.md has the commands.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: evalq
resources:
  - redis.yaml
  - serve.yaml
  - worker.yaml
images:
  - name: evalq
    newName: registry.example.com/evalq  # Where you pushed the image.
    newTag: 0.3.0
configMapGenerator:
  - name: evalq-settings
    files: [evalq.toml]
patches:
  - path: evalq-pod.yaml
    target:
      kind: Deployment
