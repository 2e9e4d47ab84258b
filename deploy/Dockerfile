FROM python:3.11.13-slim-bookworm AS build
RUN python -m venv /opt/evalq
WORKDIR /source
COPY . .
RUN /opt/evalq/bin/pip install --no-cache-dir -c constraints.txt '.[azure,bedrock,s3,vertex]'

FROM python:3.11.13-slim-bookworm
COPY --from=build /opt/evalq /opt/evalq
# All that lasts is in Redis and the replies' place, so only that and /tmp need be writable.
ENV PATH=/opt/evalq/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1
WORKDIR /settings
USER 10001:10001
ENTRYPOINT ["evalq"]
CMD ["worker"]
