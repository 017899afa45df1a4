FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/voicedrift && /opt/voicedrift/bin/pip install --no-cache-dir "/source[parquet]"

FROM python:3.11-slim
RUN useradd --system --uid 10001 --home-dir /data --create-home voicedrift
COPY --from=build /opt/voicedrift /opt/voicedrift
WORKDIR /app
# The workspace file, if there is one, is built in, so that every service has the same.
COPY --chown=voicedrift LICENSE voicedrift.tom[l] ./
ENV PATH=/opt/voicedrift/bin:$PATH VOICEDRIFT_HOME=/data PYTHONUNBUFFERED=1
USER voicedrift
CMD ["voicedrift", "--help"]
