# What objects hold besides their own source.

$(BUILD)/obj/server/routes/page.o: $(wildcard server/dashboard/*)
$(BUILD)/obj/src/run/python.o: $(wildcard src/run/python/*.py src/run/python/*/*.py)
$(BUILD)/obj/src/cli/audit/program.o: $(wildcard src/cli/audit/templates/*)
$(BUILD)/obj/src/gpu/copy.o: src/gpu/copy.ptx $(BUILD)/gen/copy.fatbin
$(BUILD)/obj/src/tuner/measure/kernels.o: src/tuner/measure/kernels.cu src/tuner/measure/kernel_args.h
$(BUILD)/obj/src/tuner/gemm/cost_model.o: $(BUILD)/gen/lt_tiles.inc $(BUILD)/gen/lt_clusters.inc

$(BUILD)/gen/copy.fatbin: src/gpu/copy.ptx .make/fatbin.sh
	@mkdir -p $(@D)
	.make/fatbin.sh $(CUDA_HOME)/bin $< $@

INCLUDES += -DATDB_COPY_FATBIN='"$(BUILD)/gen/copy.fatbin"'

# cuBLASLt tells a tile's or a cluster's size only in the name of its enumerator.
extents = mkdir -p $(@D) && sed -nE \
    's/^ *CUBLASLT_$(1)_([0-9]+)x([0-9]+)(x1)? = ([0-9]+),.*/[\4] = {\1, \2},/p' \
    $(CUDA_INCLUDE)/cublasLt.h > $@

$(BUILD)/gen/lt_tiles.inc: | $(PROTO_HEADERS)
	$(call extents,MATMUL_TILE)

$(BUILD)/gen/lt_clusters.inc: | $(PROTO_HEADERS)
	$(call extents,CLUSTER_SHAPE)
