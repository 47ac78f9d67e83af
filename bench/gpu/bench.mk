# The GPU benchmarks: Python drives the peers through torch, and tandem through a small shared library.

.PHONY: bench-gpu bench-gpt2
bench-gpu: $(BUILD)/bench/libgpu.so ## the GPU benchmarks alone; ARGS=--help tells how to pick rows and try settings
	@TANDEM_BENCH_LIBRARY=$< $(PYTHON) -m bench.gpu.main $(ARGS)

bench-gpt2: $(BUILD)/examples/gpt2 ## the GPT-2 example against PyTorch in a CUDA graph
	@$(PYTHON) -m bench.gpu.gpt2 $< $(ARGS)

$(BUILD)/bench/libgpu.so: $(call objects,bench/gpu/calls.c) $(LIBRARY)
	$(link) -shared -Wl,-z,nodelete -Wl,--exclude-libs,ALL -Wl,--no-undefined
