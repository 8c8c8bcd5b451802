"""horovod_script.py DATA: trains ResNet18 for three epochs of one step, and saves as the script does.

It runs in .deps/envs/horovod, and writes into the working folder.
"""

import sys

import horovod.torch as hvd
import torch
from torchvision import datasets, models, transforms

hvd.init()
torch.manual_seed(0)
torch.set_num_threads(1)
normalize = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
data = datasets.ImageFolder(sys.argv[1], transforms.Compose([transforms.ToTensor(), normalize]))
images, labels = next(iter(torch.utils.data.DataLoader(data, batch_size=len(data))))

model = models.resnet18()
# In the last stages, one ReLU input that rounds to the other side of zero moves a gradient by 1%, and which
# does so depends on the processor. Their shifts therefore start four deviations from zero.
for norm in [*model.layer3.modules(), *model.layer4.modules()]:
    if isinstance(norm, torch.nn.BatchNorm2d):
        norm.weight.data.fill_(0.25)
        norm.bias.data = torch.where(torch.arange(norm.num_features) % 4 == 3, -1.0, 1.0)
optimizer = torch.optim.SGD(model.parameters(), lr=0.0125, momentum=0.9, weight_decay=5e-5)
optimizer = hvd.DistributedOptimizer(optimizer, named_parameters=model.named_parameters())
for epoch in (1, 2, 3):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
    torch.save(
        {"model": model.state_dict(), "optimizer": optimizer.state_dict()}, f"checkpoint-{epoch}.pth.tar"
    )
