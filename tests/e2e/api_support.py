"""A tiny model that needs no download, and short ways to call a server."""

import contextlib
import json
import socket

import httpx
import openai
import pytest
from server import Server
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

BOS, EOS, END_OF_TURN, ADDED = 256, 257, 258, 259
VOCAB_SIZE = 272  # Padded past the tokenizer's, as real models are.
TIMEOUT_S = 60
USER = [{"role": "user", "content": "Hello"}]
# The client warns that the text completions route is deprecated.
QUIET_CLIENT = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

TEMPLATE = """{{ bos_token }}{% for message in messages %}
{%- if message.role == 'system' and not loop.first %}{{ raise_exception('System goes first') }}{% endif -%}
{{ message.role[:1].upper() }}{{ message.name | tojson if message.name }}: {{ message.content.strip() -}}
<eot>
{% endfor %}{% if add_generation_prompt %}A{{ mood | default('') }}: {% endif %}"""


def write_tiny_model(folder, template=TEMPLATE):
    """Each token is one byte, so random output is full of split characters. Both the tokenizer and the
    template add BOS."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>", "<eot>"])
    tokenizer.add_tokens(["<added>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", BOS)])
    tokenizer.save(str(folder / "tokenizer.json"))
    files = {
        "config.json": {
            "architectures": ["LlamaForCausalLM"],
            "model_type": "llama",
            "hidden_size": 64,
            "intermediate_size": 128,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "num_key_value_heads": 1,
            "max_position_embeddings": 65536,
            "rms_norm_eps": 1e-5,
            "rope_theta": 10000.0,
            "tie_word_embeddings": False,
            "torch_dtype": "bfloat16",
            "vocab_size": VOCAB_SIZE,
        },
        "generation_config.json": {"bos_token_id": BOS, "eos_token_id": [EOS, END_OF_TURN]},
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": "<s>",
            "eos_token": "</s>",
            **({"chat_template": template} if template else {}),
        },
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


class Api:
    """Calls go through the official client, with vLLM's fields beside OpenAI's."""

    def __init__(self, server):
        self.server = server
        self.client = openai.OpenAI(
            base_url=f"{server.url}/v1", api_key="-", max_retries=0, timeout=TIMEOUT_S
        )
        self.http = httpx.Client(base_url=server.url, timeout=TIMEOUT_S)
        self.model = self.client.models.list().data[0].id

    def complete(self, prompt="Hello", stream=False, **fields):
        return self.client.completions.create(
            model=self.model, prompt=prompt, stream=stream, extra_body=fields
        )

    def chat(self, messages=USER, stream=False, **fields):
        create = self.client.chat.completions.create
        return create(model=self.model, messages=messages, stream=stream, extra_body=fields)

    def post(self, path, **fields):
        return self.http.post(path, json=fields).raise_for_status().json()

    def send_raw(self, **fields):
        """Sends a completion request and returns its socket, unread."""
        body = json.dumps(fields).encode()
        connection = socket.create_connection(self.server.address, timeout=TIMEOUT_S)
        connection.sendall(
            b"POST /v1/completions HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
        )
        return connection


@contextlib.contextmanager
def serve(model, *flags):
    with Server(model, *flags) as server:
        api = Api(server)
        with api.client, api.http:
            yield api


def serve_tiny(folder, *flags):
    return serve(folder, "--load-format", "dummy", *flags)


@pytest.fixture(scope="module", name="tiny_folder")
def tiny_folder_fixture(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module", name="tiny")
def tiny_fixture(tiny_folder):
    with serve_tiny(tiny_folder, "--max-model-len", 512, "--served-model-name", "test/tiny") as api:
        yield api
