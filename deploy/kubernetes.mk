# The image, the manifests and their test on a real kubelet. Included from the Makefile.
IMAGE ?= localhost/callgate

CLUSTER_SETUPS := $(addprefix setup-,image helm guest cluster)

.PHONY: image manifests k8stest $(CLUSTER_SETUPS)

$(CLUSTER_SETUPS): setup-%:
	@tools/setup $*

image: $(BUILD)/callgate setup-image
	/usr/bin/python3 -B tools/image/make_image.py --name $(IMAGE) $< $(BUILD)/callgate-image.tar

# What the Containerfile unpacks.
$(BUILD)/callgate-root.tar: $(BUILD)/callgate setup-image
	/usr/bin/python3 -B tools/image/make_image.py --root $< $@

manifests: setup-helm
	deploy/kubernetes/render deploy/kubernetes

test e2e: setup-image setup-helm

k8stest: image $(addprefix $(BUILD)/servers/,native http-go) setup-python $(CLUSTER_SETUPS)
	@tools/setup otel
	$(AS_ROOT) tools/k8stest/run
