"""The paper's LTM step and GAN step in plain PyTorch: the stated baseline.

Eager mode with channels-last and oneDNN. Networks, batches, losses and the order of updates are
ours, and so is the one generator pass that both updates share. Usage: ltm|gan float32|bfloat16 N
"""

import sys

import torch
from torch import nn

from benchmarks.worker import serve

LAST = torch.channels_last


def q_network() -> nn.Sequential:
    layers = [nn.Conv2d(4, 32, 8, 4), nn.ReLU(), nn.Conv2d(32, 64, 4, 2), nn.ReLU()]
    layers += [nn.Conv2d(64, 64, 3), nn.ReLU(), nn.Flatten(), nn.Linear(3136, 512), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(512, 18)).to(memory_format=LAST)


def frames(n: int) -> torch.Tensor:
    return torch.randint(256, (n, 84, 84, 4), dtype=torch.uint8)


def draw(pool: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    return pool[rows].permute(0, 3, 1, 2).float()


def unit(pixels: torch.Tensor) -> torch.Tensor:
    return pixels / 127.5 - 1


def ltm_step(mixed):
    """4 envs step, the LTM acts, the teacher labels, and one update takes 32 + 32 states."""
    import ale_py

    env = ale_py.AtariVectorEnv("pong", num_envs=4, full_action_space=True)
    ltm, teacher = q_network(), q_network()
    optimiser = torch.optim.RMSprop(ltm.parameters(), 2.5e-4, 0.99, 1e-6, foreach=True)
    replay, targets = frames(4000), torch.randn(4000, 18)
    pool, labels = frames(4000), torch.randn(4000, 18)
    now = {"seen": env.reset(seed=0)[0], "row": 0}

    def step():
        seen = torch.from_numpy(now["seen"]).permute(0, 2, 3, 1).contiguous()
        rows = slice(now["row"], now["row"] + 4)
        with torch.no_grad(), mixed():
            x = unit(seen.permute(0, 3, 1, 2).float())
            replay[rows], targets[rows] = seen, (teacher(x).float() - 0.1) / 0.9
            action = torch.where(torch.rand(4) < 0.1, torch.randint(18, (4,)), ltm(x).argmax(1))
        now.update(seen=env.step(action.numpy())[0], row=rows.stop % 4000)
        real, pseudo = torch.randint(4000, (2, 32))
        with mixed():
            q = ltm(unit(torch.cat([draw(replay, real), draw(pool, pseudo)])))
        errors = (q.float() - torch.cat([targets[real], labels[pseudo]])).square().sum(1)
        optimiser.zero_grad()
        (0.55 * errors[:32].mean() + 0.45 * errors[32:].mean()).backward()
        nn.utils.clip_grad_norm_(ltm.parameters(), 10, foreach=True)
        optimiser.step()

    return step, 4


def gan_step(mixed):
    """Both critics update, then the generator, on 100 real and 100 generated states."""

    def up(depth, out, stride, padding, extra):
        layer = nn.ConvTranspose2d(depth, out, 5, stride, padding, extra)
        return [layer, nn.BatchNorm2d(out), nn.ReLU()]

    def down(depth, out, stride, padding):
        return [nn.Conv2d(depth, out, 5, stride, padding), nn.LeakyReLU(0.2)]

    start = nn.Linear(100, 7 * 7 * 256)
    layers = [nn.BatchNorm2d(256), nn.ReLU(), *up(256, 256, 3, 1, 0), *up(256, 128, 2, 2, 1)]
    layers += [*up(128, 64, 2, 2, 1), nn.Conv2d(64, 4, 5, 1, 2), nn.Tanh()]
    generator = nn.Sequential(*layers).to(memory_format=LAST)
    layers = [*down(4, 64, 3, 1), *down(64, 128, 2, 2), *down(128, 256, 2, 2), nn.Flatten()]
    image = nn.Sequential(*layers, nn.Linear(7 * 7 * 256, 1)).to(memory_format=LAST)
    layers = [nn.Flatten(), nn.Linear(5184, 256), nn.LeakyReLU(0.2), nn.Linear(256, 128)]
    feature = nn.Sequential(*layers, nn.LeakyReLU(0.2), nn.Linear(128, 1))
    features, replay = q_network()[:4].requires_grad_(False), frames(4000)
    weights = [*start.parameters(), *generator.parameters()]
    critics = [*image.parameters(), *feature.parameters()]
    adams = [torch.optim.Adam(p, 1e-3, (0.0, 0.99), fused=True) for p in (critics, weights)]

    def views(pixels):
        return unit(pixels + 20 * torch.rand_like(pixels) - 10), features(unit(pixels))

    def critic_loss(critic, real, fake, mix):
        between = (mix * real + (1 - mix) * fake).requires_grad_()
        (gradient,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
        slope = (gradient.square().sum((1, 2, 3)) + 1e-12).sqrt()
        on_real, on_fake = critic(real).float()[:, 0], critic(fake).float()[:, 0]
        drift = on_real.square() + on_fake.square()
        return (on_fake - on_real + 10 * (slope - 1).square() + 1e-6 * drift).mean()

    def step():
        with mixed():
            x = start(2 * torch.rand(100, 100) - 1).view(100, 7, 7, 256).permute(0, 3, 1, 2)
            fake = views((generator(x).float() + 1) * 127.5)
            real, mix = views(draw(replay, torch.randint(4000, (100,)))), torch.rand(100, 1, 1, 1)
            sides = zip((image, feature), real, fake, strict=True)
            loss = sum(critic_loss(critic, r, f.detach(), mix) for critic, r, f in sides)
        adams[0].zero_grad()
        loss.backward(inputs=critics)
        adams[0].step()
        with mixed():
            loss = -(image(fake[0]).float() + 1000 * feature(fake[1]).float()).mean()
        adams[1].zero_grad()
        loss.backward(inputs=weights)
        adams[1].step()

    return step, 1


def main(stage: str, precision: str, count: str) -> None:
    def mixed():
        return torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16")

    step, stride = {"ltm": ltm_step, "gan": gan_step}[stage](mixed)
    for _ in range(1 + int(count) // stride // 10):
        step()
    serve(lambda: [step() for _ in range(int(count) // stride)], int(count))


if __name__ == "__main__":
    main(*sys.argv[1:])
