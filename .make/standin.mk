# The tests' stand-in GPU: each folder of tests/standin is one fake vendor library. It is always
# optimised and never sanitized, since it does a GPU's arithmetic.

STANDIN_SONAMES := libcuda.so.1 libcudart.so.13 libcublasLt.so.13 libcudnn.so.9 libnvrtc.so.13 \
                   libcurand.so.10 libcublas.so.13 libnvidia-ml.so.1 libtorch_cpu.so \
                   libtorch_cuda.so
STANDIN := $(STANDIN_SONAMES:%=$(BUILD)/standin/%)
STANDIN_CORE := $(BUILD)/standin/libstandin.so
SYMBOLIC := -Wl,-Bsymbolic
STANDIN_LINK = $(CC) -pthread -shared -Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN' -Wl,-z,defs \
               $(SYMBOLIC) -Wl,-z,nodelete -o $@ $^ -lm -ldl

.PHONY: standin
standin: $(STANDIN) $(addprefix $(BUILD)/tests/,job libjob.so job-loader)

$(BUILD)/obj/tests/standin/%.o: tests/standin/%.c | $(BUILD)/checked
	@mkdir -p $(@D)
	$(CC) -std=c11 -fPIC -pthread $(WARNINGS) $(INCLUDES) -Wno-deprecated-declarations -O2 -g \
	    -MMD -MP -c -o $@ $<

$(BUILD)/obj/tests/standin/nvrtc/nvrtc.o: tests/standin/nvrtc/prelude.hpp

$(STANDIN_CORE): $(call objects,tests/standin/core)
	@mkdir -p $(@D)
	$(STANDIN_LINK)

$(STANDIN): $(BUILD)/standin/lib%: $$(call objects,tests/standin/$$(basename $$(basename $$*))) \
    $(STANDIN_CORE)
	$(STANDIN_LINK)

$(BUILD)/standin/libcublas.so.13: $(BUILD)/standin/libcublasLt.so.13

$(BUILD)/standin/libtorch_cuda.so: private SYMBOLIC := -Wl,--no-as-needed
$(BUILD)/standin/libtorch_cuda.so: $(BUILD)/standin/libtorch_cpu.so

# A job for `atdb run`, which finds the stand-in as PyTorch finds its libraries: by its run path.
JOB := $(call objects,tests/job) $(BUILD)/obj/tests/standin/core/number.o $(STANDIN)
LINK_ANY_JOB = $(LINK) -o $@ $(filter %.o,$^) -Wl,--no-as-needed \
               $(filter-out %.o %nvrtc.so.13 %curand.so.10 %nvidia-ml.so.1 %torch_cpu.so %torch_cuda.so,$^) -lm
LINK_JOB = $(LINK_ANY_JOB) -Wl,-rpath,'$$ORIGIN/../standin' -Wl,--disable-new-dtags

$(BUILD)/tests/job: $(BUILD)/obj/tests/job/main.o $(JOB)
	@mkdir -p $(@D)
	$(LINK_JOB)

$(BUILD)/tests/libjob.so: $(JOB)
	@mkdir -p $(@D)
	$(LINK_JOB) -shared

$(BUILD)/tests/job-loader: $(BUILD)/obj/tests/job/loader/main.o
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -ldl

# The same job for a real GPU. It takes only the libraries' names from the stand-in.
$(BUILD)/gpu-tests/job: $(BUILD)/obj/tests/job/main.o $(JOB)
	@mkdir -p $(@D)
	$(LINK_ANY_JOB)

$(BUILD)/gpu-tests/test_real_job: | $(BUILD)/gpu-tests/job

# X(NAME) for each attribute of cuBLASLt's descriptors that the headers have.
$(BUILD)/gen/lt_attributes.h: | $(BUILD)/checked
	@mkdir -p $(@D)
	echo '#include <cublasLt.h>' | $(CC) -E -isystem $(CUDA_INCLUDE) -xc - | \
	    grep -oE 'CUBLASLT_(MATMUL_DESC|MATRIX_LAYOUT|MATMUL_PREF)_\w+' | sort -u | sed 's/.*/X(&)/' >$@

$(BUILD)/obj/tests/integration/test_preload_gemm.o: $(BUILD)/gen/lt_attributes.h
