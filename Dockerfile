ARG PYTHON_IMAGE=python:3.12-slim
ARG REDIS_IMAGE=redis:7.4

FROM ${REDIS_IMAGE} AS redis
COPY docker/start-redis /usr/local/bin/
RUN chmod 755 /usr/local/bin/start-redis && chown redis /data && install -d -o redis /sockets
USER redis
ENTRYPOINT ["start-redis"]

FROM ${PYTHON_IMAGE} AS scrimmage
# The extras to install, joined by commas: games,atari. Only `gpu` and `sb3` bring torch.
ARG EXTRAS=""
# Another index, such as that of a particular build of torch.
ARG PIP_EXTRA_INDEX_URL
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

# The dependencies come first, so that a change of ours does not install them again.
COPY pyproject.toml constraints.tx[t] /source/
RUN cd /source && touch constraints.txt && python3 -c 'import os, tomllib; \
project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
extras = [project["optional-dependencies"][e] for e in os.environ["EXTRAS"].split(",") if e]; \
print(*sum(extras, project["dependencies"]), sep="\n")' > requirements.txt \
    && python3 -m pip install -q -r requirements.txt -c constraints.txt
COPY . /source/
RUN python3 -m pip install -q --no-deps /source && useradd --create-home --uid 10001 scrimmage \
    && install -d -o scrimmage /archive /data

USER 10001
WORKDIR /home/scrimmage
ENV NUMBA_CACHE_DIR=/home/scrimmage/kernels OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
RUN python3 -m scrimmage.launcher.warm_up

EXPOSE 7860
ENTRYPOINT ["scrimmage"]
CMD ["--help"]
