"""Hugging Face models on a GPU, with the fallback off."""

import copy

import pytest
import torch

import gpucg  # noqa: F401

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

DEVICE = "cuda"
WORDS, WIDTH, LENGTH = 512, 128, 64


def gpt2(dropout):
    torch.manual_seed(0)
    rates = dict.fromkeys(["attn_pdrop", "embd_pdrop", "resid_pdrop"], dropout)
    settings = transformers.GPT2Config(
        vocab_size=WORDS, n_positions=LENGTH, n_embd=WIDTH, n_layer=2, n_head=2, **rates
    )
    return transformers.GPT2LMHeadModel(settings).to(DEVICE)


def llama():
    torch.manual_seed(0)
    settings = transformers.LlamaConfig(
        vocab_size=WORDS,
        hidden_size=WIDTH,
        intermediate_size=2 * WIDTH,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.2,  # Wide, so that no two words come close to a tie.
    )
    return transformers.LlamaForCausalLM(settings).to(DEVICE)


def losses_of(model, compile_step):
    """Twenty steps of learning to count."""

    def loss_of(tokens):
        logits = model(tokens[:, :-1], use_cache=False).logits
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())

    step, optimizer = compile_step(loss_of), torch.optim.AdamW(model.parameters(), 2e-3)
    generator, losses = torch.Generator().manual_seed(1), []
    for _ in range(20):
        starts = torch.randint(WORDS, (16, 1), generator=generator)
        with torch.autocast(DEVICE, torch.bfloat16):
            loss = step(((starts + torch.arange(LENGTH + 1)) % WORDS).to(DEVICE))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return torch.tensor(losses)


def compiled(function, **options):
    torch.compiler.reset()
    options = {"fallback": False} | options
    return torch.compile(function, backend="gpucg", fullgraph=True, options=options)


# Dropout draws other numbers than eager's, so its losses agree only as two seeds' would.
@pytest.mark.parametrize(("dropout", "tolerance"), [(0.0, 0.02), (0.1, 0.05)])
def test_gpt2_trains_as_in_eager(dropout, tolerance):
    model = gpt2(dropout)
    want = losses_of(copy.deepcopy(model), lambda step: step)
    assert want[-1] < 0.8 * want[0]
    torch.testing.assert_close(losses_of(model, compiled), want, rtol=tolerance, atol=0)


@pytest.mark.parametrize("cuda_graphs", [False, True])
def test_generate_with_a_static_cache_gives_eagers_tokens(cuda_graphs):
    model, prompt = llama().eval(), torch.randint(WORDS, (2, 7), device=DEVICE)

    def generate():
        return model.generate(
            prompt,
            min_new_tokens=16,
            max_new_tokens=16,
            do_sample=False,
            cache_implementation="static",
            disable_compile=True,  # Or it would compile with Inductor.
        )

    want = generate()
    model.forward = compiled(model.forward, cuda_graphs=cuda_graphs)
    assert torch.equal(generate(), want)
