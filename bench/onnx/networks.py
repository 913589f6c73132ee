"""The benchmark's networks and inputs, the same in every process.

Weights are seeded and random. Pictures are 224 x 224 float32. Text is 128 tokens with a
padding mask, mean-pooled and normalized.
"""

import timm
import torch
import torchvision
import transformers

PICTURE = (3, 224, 224)
TOKENS = 128
# Layers and width. Both have 12 heads.
ENCODERS = {"minilm": (6, 384), "bert": (12, 768)}

Inputs = tuple[torch.Tensor, ...]


class Encoder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        config = transformers.BertConfig(
            num_hidden_layers=layers, hidden_size=width, intermediate_size=4 * width
        )
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        # Given in this form, the mask is not looked at on the host, which no capture allows.
        dtype = self.bert.embeddings.word_embeddings.weight.dtype
        hidden = (mask[:, None, None, :] == 0).to(dtype) * torch.finfo(dtype).min
        tokens = self.bert(input_ids=ids, attention_mask=hidden).last_hidden_state
        mean = (tokens.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return torch.nn.functional.normalize(mean, dim=1)


def sample(name: str, batch: int) -> Inputs:
    """Returns a batch that is the first rows of every larger one."""
    seeds = [torch.Generator().manual_seed(row) for row in range(batch)]
    if name not in ENCODERS:
        return (torch.stack([torch.randn(PICTURE, generator=s) for s in seeds]),)
    ids = torch.stack([torch.randint(30000, (TOKENS,), generator=s) for s in seeds])
    return ids, (torch.arange(TOKENS) < TOKENS - 9).long().repeat(batch, 1)


def make(name: str) -> torch.nn.Module:
    """Returns a network whose every layer matters to its output."""
    torch.manual_seed(0)
    if name in ENCODERS or name == "vit":
        net: torch.nn.Module = (
            timm.create_model("vit_base_patch16_224")
            if name == "vit"
            else Encoder(*ENCODERS[name])
        )
        # The exporters drop or share biases that are all zero.
        for key, parameter in net.named_parameters():
            if key.endswith("bias"):
                torch.nn.init.normal_(parameter, 0, 0.02)
        return net.eval()
    net = torchvision.models.get_model(name, weights=None)
    for layer in net.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(layer.weight, 0.5, 1.5)
            torch.nn.init.normal_(layer.bias, 0, 0.2)
            layer.momentum = 1.0
        elif isinstance(layer, torch.nn.Conv2d) and layer.bias is not None:
            torch.nn.init.normal_(layer.bias, 0, 0.1)
    net.train()(torch.randn(2, *PICTURE))  # gives batch norm real statistics
    return net.eval()
