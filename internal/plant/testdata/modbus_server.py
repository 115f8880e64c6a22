"""A pymodbus server with three units: 1 on a pseudo-terminal, 2 with RTU frames over TCP
and 3 on TCP. It prints its addresses, and then each write that it takes."""

import asyncio
import os
import sys
import tty

from pymodbus.bit_write_message import WriteSingleCoilRequest
from pymodbus.datastore import ModbusSequentialDataBlock, ModbusServerContext, ModbusSlaveContext
from pymodbus.pdu import ModbusExceptions
from pymodbus.register_write_message import WriteSingleRegisterRequest
from pymodbus.server.async_io import ModbusSerialServer, ModbusTcpServer
from pymodbus.transaction import ModbusRtuFramer, ModbusSocketFramer


class Block(ModbusSequentialDataBlock):
    def __init__(self, name, values):
        super().__init__(0, values)
        self.name = name

    def setValues(self, address, values):
        super().setValues(address, values)
        print(self.name, address, *(f"{int(v):04X}" for v in values), flush=True)


def unit(number):
    store = ModbusSlaveContext(
        hr=Block(f"unit {number} holding", [0x00F0] * 40), co=Block(f"unit {number} coil", [False] * 8), zero_mode=True
    )
    return ModbusServerContext(slaves={number: store}, single=False)


def null_modem(loop):
    """Gives the paths of two pseudo-terminals that are wired to each other."""
    (a, a_end), (b, b_end) = os.openpty(), os.openpty()
    tty.setraw(a_end)
    tty.setraw(b_end)
    loop.add_reader(a, lambda: os.write(b, os.read(a, 512)))
    loop.add_reader(b, lambda: os.write(a, os.read(b, 512)))
    return os.ttyname(a_end), os.ttyname(b_end)


def refuse(request, _context):
    return request.doException(ModbusExceptions.IllegalFunction)


async def main():
    if "--only-multiple" in sys.argv:  # like a unit that lacks functions 05 and 06
        WriteSingleCoilRequest.execute = WriteSingleRegisterRequest.execute = refuse
    loop = asyncio.get_running_loop()
    ours, theirs = null_modem(loop)
    serial = ModbusSerialServer(unit(1), ModbusRtuFramer, port=ours, baudrate=9600, ignore_missing_slaves=True)
    await serial.start()
    urls, tasks = ["rtu://" + theirs], []
    for number, scheme, framer in (2, "rtuovertcp", ModbusRtuFramer), (3, "tcp", ModbusSocketFramer):
        server = ModbusTcpServer(unit(number), framer, address=("127.0.0.1", 0))
        tasks.append(asyncio.create_task(server.serve_forever()))
        await server.serving
        urls.append(f"{scheme}://127.0.0.1:{server.server.sockets[0].getsockname()[1]}")
    print("serving", *urls, flush=True)
    await loop.run_in_executor(None, sys.stdin.read)


asyncio.run(main())
