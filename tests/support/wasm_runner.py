"""Runs a WebAssembly program in Wasmtime, with the current folder as its files."""

import sys

import wasmtime


def main(path):
    store, system = wasmtime.Store(), wasmtime.WasiConfig()
    system.preopen_dir(".", ".")
    system.inherit_stdout()
    store.set_wasi(system)
    linker = wasmtime.Linker(store.engine)
    linker.define_wasi()
    program = linker.instantiate(store, wasmtime.Module.from_file(store.engine, path))
    try:
        program.exports(store)["_start"](store)
    except wasmtime.ExitTrap as end:
        sys.exit(end.code)


if __name__ == "__main__":
    main(sys.argv[1])
