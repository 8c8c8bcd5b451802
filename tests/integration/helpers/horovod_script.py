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
optimizer = torch.optim.SGD(model.parameters(), lr=0.0125, momentum=0.9, weight_decay=5e-5)
optimizer = hvd.DistributedOptimizer(optimizer, named_parameters=model.named_parameters())
for epoch in (1, 2, 3):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
    torch.save(
        {"model": model.state_dict(), "optimizer": optimizer.state_dict()}, f"checkpoint-{epoch}.pth.tar"
    )
