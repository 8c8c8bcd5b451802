# docs/packages.md says how to build and install this. The libraries are those of environment.yml.
package:
  name: trainer
  version: "1.0.0"

source:
  path: ../../trainer-1.0.0.tar.gz

build:
  script:
    - cmake -B build -G Ninja $CMAKE_ARGS -DMPI_HOME="$PREFIX" -DTRAINER_CUDA=OFF -DTRAINER_PARQUET=ON
      -DTRAINER_MODULES= -DTRAINER_SLURM_MPI=pmix
    - cmake --build build --parallel "$CPU_COUNT"
    - cmake --install build --strip
    - install -D -m 644 packaging/conda/activate.sh "$PREFIX/etc/conda/activate.d/trainer.sh"
    - install -D -m 644 packaging/conda/deactivate.sh "$PREFIX/etc/conda/deactivate.d/trainer.sh"

requirements:
  build:
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - cmake
    - ninja
  host:
    - onednn 3.13.* omp*
    - openmpi 5.0.5.*
    - giflib
    - libhwloc
    - libtiff
    - libwebp-base
    - libgomp
    - libiconv
    - libjpeg-turbo
    - libpng
    - zlib
    - libarchive
    - libarrow
    - libparquet
    - libutf8proc
    - libhwy
    - cli11
    - fmt
    - nlohmann_json
    - tomlplusplus
    - xxhash
  run:
    - onednn 3.13.* omp*
    - openmpi 5.0.5.*
  ignore_run_exports:
    from_package: [xxhash]

tests:
  - script:
      - trainer doctor
      - scaling-report --version

about:
  summary: Data-parallel ResNet training and scaling benchmarks for SLURM clusters
  license: MIT
  license_file: LICENSE
