"""Reference values for oracle.rs: `oracle.py features|network INPUTS.safetensors` prints JSON.

Each score of pytorch-ood is converted to ours by the factor that relates the two definitions.
"""

import json
import math
import sys

import torch
import torch.nn.functional as F
from pytorch_ood import detector as ood
from pytorch_ood.metrics import functional as metrics
from safetensors.torch import load, load_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from torch import Tensor, nn
from torchvision.models import resnet18

Tensors = dict[str, Tensor]
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def feature_scores(given: Tensors) -> Tensors:
    train, labels, test, weight, bias = (
        given[name] for name in ("train", "labels", "test", "weight", "bias")
    )
    count, width = train.shape
    head = nn.Linear(width, len(bias))
    head.load_state_dict({"weight": weight, "bias": bias})
    logits, maps = head(test).detach(), test[:, :, None, None]
    map_head = nn.Sequential(nn.Flatten(), head)

    def fitted(detector: ood.Mahalanobis) -> Tensor:
        return detector.fit_features(train, labels).predict_features(test)

    def ash(variant: str) -> Tensor:
        return ood.ASH(None, map_head, variant, 0.9).predict_feature_maps(maps)

    vim = ood.ViM(None, width // 2, weight, bias)
    scores = {
        "msp": ood.MaxSoftmax(None).predict_logits(logits),
        "maxlogit": ood.MaxLogit(None).predict_logits(logits),
        "energy": ood.EnergyBased(None).predict_logits(logits),
        "gen": ood.GEN(None).predict_logits(logits) * len(bias),
        "vim": fitted(vim),
        "knn": fitted(ood.KNN(None)),
        "dice": fitted(ood.DICE(None, weight, bias, 0.9)),
        "fdbd": fitted(ood.fDBD(None, head)),
        "react": ood.ReAct(None, head).fit_feature_maps(train, labels).predict_feature_maps(test),
        "ash": ash("ash-b"),
        "ash-p": ash("ash-p"),
        "ash-s": ash("ash-s"),
        "scale": ood.SCALE(None, map_head, 0.85).predict_feature_maps(maps),
    }
    scores["residual"] = (scores["vim"] + logits.logsumexp(1)) / vim.alpha

    # These invert a matrix, and follow the default type.
    torch.set_default_dtype(torch.float64)
    train, test = train.double(), test.double()
    scores["mds"] = fitted(ood.Mahalanobis(None)) * 2 * count
    scores["rmds"] = fitted(ood.RMD(None)) * count
    train, test = F.normalize(train), F.normalize(test)
    scores["mahalanobis++"] = fitted(ood.Mahalanobis(None)) * 2 * count
    return scores | metric_values(scores["mds"].round())


def metric_values(scores: Tensor) -> Tensors:
    is_ood = torch.arange(len(scores)) >= 123
    scores = scores + 15 * is_ood
    labels = -is_ood.long()
    values = [
        metrics.auroc(scores, labels),
        metrics.fpr_at_tpr(scores, labels),
        metrics.aupr(scores, labels, "id"),
        metrics.aupr(scores, labels, "ood"),
        average_precision_score(~is_ood, -scores),
        average_precision_score(is_ood, scores),
    ]
    return {
        "id_scores": scores[~is_ood],
        "ood_scores": scores[is_ood],
        "metrics": torch.tensor([float(value) for value in values]),
    }


class CosineNet(nn.Module):
    """G-ODIN, which pytorch-ood lacks, from its formulas."""

    def __init__(self, tensors: Tensors) -> None:
        super().__init__()
        self.backbone = resnet(tensors)
        self.directions = self.backbone.fc.weight
        self.backbone.fc = nn.Identity()
        self.divisor = nn.ModuleDict({"linear": nn.Linear(512, 1), "norm": nn.BatchNorm1d(1)})
        self.load_state_dict(tensors, strict=False)

    def cosines(self, features: Tensor) -> Tensor:
        lengths = torch.outer(features.norm(dim=1) + 1e-4, self.directions.norm(dim=1) + 1e-4)
        return features @ self.directions.T / lengths

    def forward(self, images: Tensor) -> Tensor:
        features = self.backbone(images)
        gate = self.divisor["norm"](self.divisor["linear"](features))
        return self.cosines(features) / gate.sigmoid()


def resnet(tensors: Tensors) -> nn.Module:
    network = resnet18(num_classes=3)
    missing = network.load_state_dict(tensors, strict=False).missing_keys
    assert not missing, missing
    return network


def unpack(file: Tensor) -> Tensors:
    return load(file.numpy().tobytes())


def training_losses(network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    groups = [
        {"params": [value], "weight_decay": 0.0 if name == "directions" else 0.5}
        for name, value in network.named_parameters()
    ]
    optimiser = torch.optim.SGD(groups, momentum=0.9, nesterov=True)
    losses = []
    for step in range(3):
        for group in optimiser.param_groups:
            group["lr"] = 1e-6 + (1e-3 - 1e-6) * (1 + math.cos(math.pi * step / 3)) / 2
        optimiser.zero_grad()
        losses.append(F.cross_entropy(network(images), labels))
        losses[-1].backward()
        optimiser.step()
    return torch.stack(losses)


def g_odin(network: CosineNet, images: Tensor, epsilon: float) -> Tensor:
    images = images.clone().requires_grad_()
    network.cosines(network.backbone(images)).amax(1).sum().backward()
    nudged = images + epsilon * images.grad.sign() / torch.tensor(STD)[:, None, None]
    return -network.cosines(network.backbone(nudged)).softmax(1).amax(1)


def ensemble_scores(net: nn.Module, sets: list[Tensor], labels: Tensor) -> Tensors:
    stages = [nn.Sequential(net.conv1, net.bn1, net.relu, net.maxpool)]
    stages += [net.layer1, net.layer2, net.layer3, net.layer4]
    encoders = [nn.Sequential(*stages[:end], net.avgpool, nn.Flatten()) for end in range(1, 6)]
    train, inside, outside = sets
    pooled = [encoder(train).detach() for encoder in encoders]
    weights = [1 / rows.shape[1] for rows in pooled]
    factor = 2 * len(train)

    def layer(index: int, images: Tensor, epsilon: float, sigma: list[float] = STD) -> Tensor:
        detector = ood.MahalanobisODIN(encoders[index], epsilon, sigma)
        return detector.fit_features(pooled[index], labels).predict(images) * factor

    ensemble = ood.MultiMahalanobis(stages, weights).fit_structured(pooled, labels)
    table = torch.stack([layer(i, torch.cat([inside, outside]), 0) for i in range(5)], 1)
    spread = table.std(0, correction=0)
    regression = LogisticRegression(tol=1e-10, max_iter=1000)
    regression.fit((table - table.mean(0)) / spread, torch.arange(len(table)) >= len(inside))
    return {
        "mdsens": ensemble.predict(outside) * factor,
        "mdsens-nudged": sum(weights[i] * layer(i, outside, 0.002) for i in range(5)),
        "mdsens-openood": layer(0, outside, 0.0014, [0.5] * 3),
        "mdsens-tuned": table[len(inside) :] @ (torch.tensor(regression.coef_[0]) / spread),
    }


def network_scores(given: Tensors) -> Tensors:
    torch.set_default_dtype(torch.float64)
    sets = [
        ((given[name] / 255 - torch.tensor(MEAN)) / torch.tensor(STD)).permute(0, 3, 1, 2)
        for name in ("train", "id", "ood")
    ]
    train, _, test = sets
    labels = torch.arange(len(train)) % 3
    plain_start, cosine_start = (
        unpack(unpack(given[name])["checkpoint.weights"]) for name in ("plain_start", "cosine_start")
    )
    plain, cosine = resnet(unpack(given["plain"])).eval(), CosineNet(unpack(given["cosine"])).eval()
    trained_here = CosineNet(cosine_start)
    return ensemble_scores(plain, sets, labels) | {
        "plain_losses": training_losses(resnet(plain_start), train, labels),
        "cosine_losses": training_losses(trained_here, train, labels),
        "cosine_logits": trained_here.eval()(test).flatten(),
        "odin": ood.ODIN(plain, norm_std=STD).predict(test),
        "odin-strong": ood.ODIN(plain, eps=0.02, temperature=2, norm_std=STD).predict(test),
        "g-odin": g_odin(cosine, test, 0.02),
    }


if __name__ == "__main__":
    part = {"features": feature_scores, "network": network_scores}[sys.argv[1]]
    results = part(load_file(sys.argv[2]))
    json.dump({name: values.tolist() for name, values in results.items()}, sys.stdout)
