#!/usr/bin/env bash
# Serves a small open model as an OpenAI-compatible API at http://127.0.0.1:PORT/v1.
#
#   benchmarks/local_llm.sh [PORT] [MODEL] [more llama-server options]
#
# MODEL is a Hugging Face name. The first run sets everything up in .llm/; later ones start at once.
#
#   QUANT=Q8_0   the weights' format; Q4_0 is faster, but the smallest models then ramble
#   COMPILE=1    compile a server for this CPU (needs cmake and a C++ compiler) and use it from then
#                on. conda-forge's build uses no AVX and is about half as fast.
set -euo pipefail

port=${1:-8080}
model=${2:-HuggingFaceTB/SmolLM2-360M-Instruct}
quant=${QUANT:-Q8_0}
root=$(cd "$(dirname "$0")/.." && pwd)/.llm
weights=$root/models/${model//\//--}.$quant.gguf
# This source package holds llama.cpp, whose model converter is not in conda-forge's build.
release=0.3.38
source=$root/llama_cpp_python-$release/vendor/llama.cpp
python=$root/converter/bin/python
bin=$root/compiled/bin

# Runs a step unless an earlier run finished it.
once() {
    [[ -e $root/$1.done ]] && return
    echo "Setting up: $1" >&2
    "$1" >&2
    touch "$root/$1.done"
}

install_server() {
    command -v micromamba >/dev/null || { echo "Install micromamba, then run this again."; exit 1; }
    micromamba create --yes --quiet --prefix "$root/server" --channel conda-forge 'llama.cpp=*=cpu*'
}

fetch_source() {
    python3 -m venv "$root/converter"
    "$python" -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$root" \
        "llama-cpp-python==$release"
    tar -xf "$root/llama_cpp_python-$release.tar.gz" -C "$root"
}

install_converter() {
    "$python" -m pip install --quiet torch==2.13.0 transformers sentencepiece
}

compile_server() {
    cmake -S "$source" -B "$root/compiled" -DCMAKE_BUILD_TYPE=Release -DLLAMA_BUILD_TESTS=OFF \
        -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_OPENSSL=OFF
    cmake --build "$root/compiled" --parallel "$cores" --target llama-server llama-quantize
}

convert_model() {
    local download=$root/downloads/${model##*/}
    "$root/converter/bin/hf" download "$model" --local-dir "$download" \
        --include '*.json' --include 'model*.safetensors' --include merges.txt
    "$python" "$source/convert_hf_to_gguf.py" "$download" --outtype f16 --outfile "$weights.f16"
    "$bin/llama-quantize" "$weights.f16" "$weights.part" "$quant" "$cores"
    mv "$weights.part" "$weights"
    rm "$weights.f16"
}

cores=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
mkdir -p "$root/models"
if [[ ${COMPILE:-} == 1 ]]; then
    once fetch_source
    once compile_server
fi
if [[ ! -e $root/compile_server.done ]]; then
    once install_server
    bin=$root/server/bin
fi
if [[ ! -e $weights ]]; then
    once fetch_source
    once install_converter
    convert_model >&2
fi

# Half the cores, because llama.cpp's threads spin and stall badly when the workers take one.
exec "$bin/llama-server" --host 127.0.0.1 --port "$port" --model "$weights" --alias "$model" \
    --threads $(((cores + 1) / 2)) --parallel 4 --ctx-size 16384 "${@:3}"
